"""The model's forward pass in plain PyTorch, over the cache blocks that vLLM's scheduler hands out."""

from dataclasses import dataclass

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM


@dataclass
class Sequence:
    tokens: list[int]
    blocks: list[int]
    computed: int
    temperature: float


@dataclass
class Span:
    """One sequence's part of a batch."""

    rows: slice
    cache_slots: torch.Tensor
    causal_mask: torch.Tensor


class Model:
    def __init__(self, path, dtype, block_size):
        self.network = AutoModelForCausalLM.from_pretrained(path, dtype=dtype)
        self.layers = self.network.model.layers
        self.kv_heads = self.network.config.num_key_value_heads
        self.head_size = self.network.config.head_dim
        self.dtype = dtype
        self.block_size = block_size

    def allocate_cache(self, blocks):
        shape = (len(self.layers), 2, blocks * self.block_size, self.kv_heads, self.head_size)
        self.cache = torch.zeros(shape, dtype=self.dtype)

    @torch.no_grad()
    def next_token_logits(self, batch):
        """`batch` pairs each sequence with the number of its tokens to compute now."""
        tokens, positions, spans = [], [], []
        for sequence, count in batch:
            end = sequence.computed + count
            seen = torch.arange(end)
            slots = torch.tensor(sequence.blocks)[seen // self.block_size] * self.block_size + seen % self.block_size
            spans.append(Span(slice(len(tokens), len(tokens) + count), slots, seen[None] <= seen[-count:, None]))
            tokens += sequence.tokens[sequence.computed : end]
            positions += range(sequence.computed, end)

        decoder = self.network.model
        hidden = decoder.embed_tokens(torch.tensor(tokens))
        rotation = [part[0, :, None] for part in decoder.rotary_emb(hidden, torch.tensor([positions]))]
        for layer, cache in zip(self.layers, self.cache, strict=True):
            hidden = hidden + self.attend(layer.self_attn, layer.input_layernorm(hidden), cache, spans, rotation)
            hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
        last_rows = [span.rows.stop - 1 for span in spans]
        return self.network.lm_head(decoder.norm(hidden[last_rows])).float()

    def attend(self, attention, hidden, cache, spans, rotation):
        def heads(projection):
            return projection(hidden).view(len(hidden), -1, self.head_size)

        keys, values = cache
        new_slots = torch.cat([span.cache_slots[-len(span.causal_mask) :] for span in spans])
        keys[new_slots] = rotate(heads(attention.k_proj), *rotation)
        values[new_slots] = heads(attention.v_proj)
        queries = rotate(heads(attention.q_proj), *rotation)
        outputs = []
        for span in spans:
            parts = (queries[span.rows], keys[span.cache_slots], values[span.cache_slots])
            heads_first = (part.transpose(0, 1)[None] for part in parts)
            output = scaled_dot_product_attention(*heads_first, span.causal_mask, enable_gqa=True)
            outputs.append(output[0].transpose(0, 1))
        return attention.o_proj(torch.cat(outputs).flatten(1))


def rotate(heads, cos, sin):
    """Applies the rotary position embedding."""
    low, high = heads.chunk(2, -1)
    return heads * cos + torch.cat((-high, low), -1) * sin
