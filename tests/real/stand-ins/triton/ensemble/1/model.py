"""A stand-in for TensorRT-LLM. It streams one word a token, and ends after two unless `min_tokens` asks for more."""

import time

import numpy as np
import triton_python_backend_utils as triton

LAST = triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def value(request, name, default=None):
    tensor = triton.get_input_tensor_by_name(request, name)
    return default if tensor is None else tensor.as_numpy().item()


def words(count):
    text = np.array([b" token" * count], dtype=object)
    return triton.InferenceResponse(output_tensors=[triton.Tensor("text_output", text)])


class TritonPythonModel:
    def execute(self, requests):
        (request,) = requests
        sender = request.get_response_sender()
        length = min(value(request, "max_tokens"), value(request, "min_tokens", 2))
        for piece in [1] * length if value(request, "stream") else [length]:
            time.sleep(0.005 * piece)
            sender.send(words(piece))
        if b"run out of memory" in value(request, "text_input"):
            sender.send(triton.InferenceResponse(error=triton.TritonError("no free KV cache block")), LAST)
        else:
            sender.send(flags=LAST)
