from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        """The wheel has kernels for GPUs only."""

    @classmethod
    def check_and_update_config(cls, config):
        is_reranker = config.model_config.runner_type == "pooling"
        config.parallel_config.worker_cls = "cpu_worker.scorer.Scorer" if is_reranker else "cpu_worker.worker.Worker"
        config.scheduler_config.async_scheduling = False
