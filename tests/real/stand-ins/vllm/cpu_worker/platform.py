from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        """The wheel has kernels for GPUs only."""

    @classmethod
    def check_and_update_config(cls, config):
        config.parallel_config.worker_cls = "cpu_worker.worker.Worker"
        config.scheduler_config.async_scheduling = False
