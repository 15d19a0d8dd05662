"""vLLM-Omni's own routes, for a diffusion model named `smollm2`, on a free port of loopback.

The engine behind them is a stand-in that paints noise. `GET /painted` lists the size of each image that it made.
"""

import os
import socket
from types import SimpleNamespace

import uvicorn
from fastapi import FastAPI
from PIL import Image
from vllm.entrypoints.openai.models.protocol import BaseModelPath
from vllm_omni.entrypoints.openai import api_server


class Engine:
    stage_configs = (SimpleNamespace(stage_type="diffusion"),)

    def __init__(self):
        self.painted = []

    async def generate(self, sampling_params_list, **_):
        (asked,) = sampling_params_list
        size = (asked.width, asked.height)
        images = [noise(*size) for _ in range(asked.num_outputs_per_prompt)]
        self.painted += [size] * len(images)
        yield SimpleNamespace(images=images)


def noise(width, height):
    return Image.frombytes("RGB", (width, height), os.urandom(3 * width * height))


app, engine = FastAPI(), Engine()
app.include_router(api_server.router)
app.get("/painted")(lambda: engine.painted)
app.state.engine_client = engine
models = [BaseModelPath(name="smollm2", model_path="smollm2")]
app.state.openai_serving_models = api_server.openai_models_serving._DiffusionServingModels(models)

listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app)).run([listener])
