"""A platform plugin with which vLLM's official wheel serves a small Llama model on a CPU.

It replaces only the worker, which needs compiled kernels. The API server, scheduler, prefix cache, grammars, parsers
and metrics are vLLM's own.
"""


def register():
    return "cpu_worker.platform.Platform"
