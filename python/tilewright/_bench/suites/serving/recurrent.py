"""Mamba2 at Nemotron-H's shapes, and the gated delta rule and its convolution at Qwen3-Next's."""

import torch

from tilewright._bench.suites.serving.libraries import layer
from tilewright._bench.suites.serving.replay import Call, Data, cases

_MAMBA_WIDTH, _STATE, _CHUNK, _WIDTH = 64, 128, 128, 128


def mamba_prefill(data: Data, batch: int, length: int, heads: int, groups: int) -> Call:
    scan = layer("mamba.ops.ssd_combined").mamba_chunk_scan_combined_varlen
    tokens, chunks = batch * length, length // _CHUNK
    x, dt, out = (
        data.normal(tokens, heads, _MAMBA_WIDTH),
        data.normal(tokens, heads),
        data.output(tokens, heads, _MAMBA_WIDTH),
    )
    b, c = data.normal(2, tokens, groups, _STATE)
    decay, skip, bias = -data.uniform(heads), data.uniform(heads), data.uniform(heads, low=-5, high=-3)
    places = (
        data.starts([length] * batch),
        data.starts([_CHUNK] * batch * chunks),
        data.ints(range(chunks - 1, batch * chunks, chunks)),
        data.ints(torch.arange(batch).repeat_interleave(chunks)),
    )
    more = dict(
        D=skip, dt_bias=bias, initial_states=data.normal(batch, heads, _MAMBA_WIDTH, _STATE), dt_softplus=True
    )
    return data.streaming(
        lambda: scan(x, dt, decay, b, c, _CHUNK, *places, out, **more), 2 * x.nbytes + 2 * b.nbytes
    )


def mamba_decode(data: Data, batch: int, heads: int, groups: int) -> Call:
    update, shape = layer("mamba.ops.mamba_ssm").selective_state_update, (heads, _MAMBA_WIDTH)
    states, slots = (
        data.normal(batch + 1, *shape, _STATE, dtype=torch.float32),
        data.ints(torch.randperm(batch) + 1),
    )
    x, dt = data.normal(batch, *shape), data.normal(batch, heads, 1).expand(-1, *shape)
    b, c = data.normal(2, batch, groups, _STATE)
    decay, (skip, bias) = (
        (-data.uniform(heads, 1, 1)).expand(*shape, _STATE),
        data.uniform(2, heads, 1).expand(2, *shape),
    )
    more = dict(dt_softplus=True, state_batch_indices=slots, out=data.output(batch, *shape))
    return data.streaming(
        lambda: update(states, x, dt, decay, b, c, skip, bias, **more), 2 * states[1:].nbytes
    )


def convolution(data: Data, batch: int, length: int, channels: int) -> Call:
    vllm = layer("mamba.ops.causal_conv1d")
    x, weight = data.normal(batch * length, channels), data.normal(channels, 4)
    states, slots = data.normal(batch + 1, 3, channels).mT, data.ints(torch.randperm(batch) + 1)
    if length == 1:
        return data.streaming(
            lambda: vllm.causal_conv1d_update(x, states, weight, None, "silu", slots),
            2 * x.nbytes + 2 * states.nbytes,
        )
    starts, warm = data.starts([length] * batch), data.ints([1] * batch, torch.bool)
    return data.streaming(
        lambda: vllm.causal_conv1d_fn(x.T, weight, None, states, starts, slots, warm), 2 * x.nbytes
    )


def delta_prefill(data: Data, batch: int, length: int, key_heads: int, heads: int) -> Call:
    rule, tokens = layer("fla.ops.chunk").chunk_gated_delta_rule_fwd, batch * length
    (q, k), v = (
        data.normal(2, 1, tokens, key_heads, _WIDTH, scale=_WIDTH**-0.5),
        data.normal(1, tokens, heads, _WIDTH),
    )
    gate, beta = (
        data.uniform(1, tokens, heads, low=-0.1, high=0),
        data.uniform(1, tokens, heads, low=0, high=1, dtype=torch.bfloat16),
    )
    first, starts = (
        data.normal(batch, heads, _WIDTH, _WIDTH, dtype=torch.float32),
        data.starts([length] * batch),
    )
    return data.streaming(
        lambda: rule(q, k, v, gate, beta, _WIDTH**-0.5, first, True, starts), 2 * q.nbytes + 2 * v.nbytes
    )


def delta_decode(data: Data, batch: int, key_heads: int, heads: int) -> Call:
    step = layer("fla.ops.fused_recurrent").fused_recurrent_gated_delta_rule_packed_decode
    qkv, gates, (decay, bias) = (
        data.normal(batch, (2 * key_heads + heads) * _WIDTH),
        data.normal(2, batch, heads),
        data.uniform(2, heads),
    )
    states, slots = (
        data.normal(batch + 1, heads, _WIDTH, _WIDTH, dtype=torch.float32),
        data.ints(torch.randperm(batch) + 1),
    )
    out = data.output(batch, 1, heads, _WIDTH)
    return data.streaming(
        lambda: step(qkv, *gates, decay, bias, _WIDTH**-0.5, states, out, slots, True), 2 * states[1:].nbytes
    )


CASES = cases(
    "recurrent",
    {
        "mamba2_prefill": (mamba_prefill, (2, 4096, 128, 8), (2, 256, 4, 2)),
        "mamba2_decode_64": (mamba_decode, (64, 128, 8), (3, 4, 2)),
        "conv1d_prefill": (convolution, (2, 4096, 8192), (2, 30, 512)),
        "conv1d_decode_64": (convolution, (64, 1, 8192), (3, 1, 512)),
        "delta_rule_prefill": (delta_prefill, (2, 4096, 16, 32), (2, 150, 1, 2)),
        "delta_rule_decode_64": (delta_decode, (64, 16, 32), (3, 1, 2)),
    },
)
