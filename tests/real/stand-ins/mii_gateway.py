"""DeepSpeed-MII's own REST gateway, for a deployment named `smollm2`, on a free port of loopback.

The client behind it is a stand-in, since MII's engine needs a GPU. It checks a request with MII's own rules, takes a
word for a token, and ends a reply after three tokens unless `ignore_eos` is set.
"""

import mii
from mii.batching.data_classes import Response
from mii.config import GenerateParamsConfig
from mii.constants import GenerationFinishReason
from mii.grpc_related.restful_gateway import RestfulGatewayThread

CONTEXT_LENGTH = 256
NATURAL_LENGTH = 3


class Client:
    def generate(self, prompts, **fields):
        return [reply(prompt, fields) for prompt in prompts]


def reply(prompt, fields):
    asked = GenerateParamsConfig(prompt_length=len(prompt.split()), max_length=CONTEXT_LENGTH, **fields)
    cap = min(asked.max_new_tokens, asked.max_length - asked.prompt_length)
    tokens = cap if asked.ignore_eos else min(cap, NATURAL_LENGTH)
    reason = GenerationFinishReason.LENGTH if tokens == cap else GenerationFinishReason.STOP
    return Response(" word" * tokens, asked.prompt_length, tokens, reason.value)


mii.client = lambda _deployment: Client()
gateway = RestfulGatewayThread("smollm2", rest_host="127.0.0.1", rest_port=0, rest_procs=4)
print(f"listening on 127.0.0.1:{gateway.server.port}", flush=True)
gateway.run()
