"""The worker that vLLM 0.35 drives. It samples by temperature and grammar, and ignores other sampling parameters."""

import numpy as np
import torch
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from .model import Model, Sequence


class Worker(WorkerBase):
    def init_device(self):
        self.sequences = {}

    def load_model(self, **_):
        self.model = Model(self.model_config.model, self.model_config.dtype, self.cache_config.block_size)

    def get_supported_tasks(self):
        return ("generate",)

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def get_kv_cache_layer_configs(self):
        model = self.model
        spec = AttentionSpec(
            block_size=model.block_size, num_kv_heads=model.kv_heads, head_size=model.head_size, dtype=model.dtype
        )
        return {f"layers.{n}.attn": FullAttentionManager.layer_config(spec) for n in range(len(model.layers))}

    def determine_available_memory(self):
        return self.cache_config.kv_cache_memory_bytes

    def initialize_from_config(self, config):
        self.model.allocate_cache(config.num_blocks)

    def compile_or_warm_up_model(self):
        return CompilationTimes(0, 0)

    def reset_encoder_cache(self):
        """The model has no encoder."""

    def execute_model(self, step):
        self.update_sequences(step)
        self.scheduled = step.num_scheduled_tokens
        if not self.scheduled:
            return ModelRunnerOutput(req_ids=[])
        batch = [(self.sequences[request], count) for request, count in self.scheduled.items()]
        self.logits = self.model.next_token_logits(batch)
        # With no output, vLLM goes on to `sample_tokens`.
        return None

    def update_sequences(self, step):
        for request in step.finished_req_ids:
            self.sequences.pop(request, None)
        for new in step.scheduled_new_reqs:
            self.sequences[new.req_id] = Sequence(
                tokens=list(new.prefill_token_ids),
                blocks=list(new.block_ids[0]),
                computed=new.num_computed_tokens,
                temperature=new.sampling_params.temperature,
            )
        running = step.scheduled_cached_reqs
        for n, request in enumerate(running.req_ids):
            sequence, new_blocks = self.sequences[request], running.new_block_ids[n]
            sequence.blocks += new_blocks[0] if new_blocks else []
            sequence.computed = running.num_computed_tokens[n]

    def sample_tokens(self, grammar):
        masks = (
            dict(zip(grammar.structured_output_request_ids, grammar.grammar_bitmask, strict=False)) if grammar else {}
        )
        sampled = []
        for (request, count), logits in zip(self.scheduled.items(), self.logits, strict=True):
            sequence = self.sequences[request]
            is_prompt_read = sequence.computed + count >= len(sequence.tokens)
            new_tokens = [sample(logits, masks.get(request), sequence.temperature)] if is_prompt_read else []
            sequence.tokens += new_tokens
            sampled.append(new_tokens)
        return ModelRunnerOutput(req_ids=list(self.scheduled), sampled_token_ids=sampled)


def sample(logits, grammar_mask, temperature):
    if grammar_mask is not None:
        allowed = np.unpackbits(grammar_mask.view(np.uint8), bitorder="little")[: len(logits)]
        logits[torch.from_numpy(allowed == 0)] = -torch.inf
    if temperature == 0:
        return logits.argmax().item()
    return torch.multinomial((logits / temperature).softmax(-1), 1).item()
