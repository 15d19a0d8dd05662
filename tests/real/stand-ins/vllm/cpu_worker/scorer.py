"""The worker for a reranker. It runs no model, and gives each pair of texts the same score."""

import torch
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase


class Scorer(WorkerBase):
    def init_device(self):
        """It has no device."""

    def load_model(self, **_):
        """It has no model."""

    def get_supported_tasks(self):
        return ("classify",)

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def get_kv_cache_layer_configs(self):
        return {}

    def initialize_from_config(self, config):
        """It has no cache."""

    def compile_or_warm_up_model(self):
        return CompilationTimes(0, 0)

    def reset_encoder_cache(self):
        """It has no encoder."""

    def execute_model(self, step):
        """Without a cache, vLLM schedules each prompt whole."""
        requests = list(step.num_scheduled_tokens)
        return ModelRunnerOutput(req_ids=requests, pooler_output=[torch.tensor([0.5]) for _ in requests])
