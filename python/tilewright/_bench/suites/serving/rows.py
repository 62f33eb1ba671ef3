"""Kernels without a dot: quantizing, sampling, rotating, merging and caching."""

import torch

from tilewright._bench.suites.serving.libraries import FP8, attention, load
from tilewright._bench.suites.serving.replay import Call, Data, cases


def group_quant(data: Data, tokens: int, hidden: int) -> Call:
    x = data.normal(tokens, hidden + 128)[:, :hidden]  # Contiguous rows would go to a CUDA kernel.
    return data.streaming(
        lambda: load("fp8").per_token_group_quant_fp8(x, 128),
        3 * x.numel(),
        lambda result: (result[1], x.float().unflatten(1, (-1, 128)).abs().amax(-1) / 448),
    )


def silu_quant(data: Data, tokens: int, width: int) -> Call:
    x = data.normal(tokens, 2 * width)
    return data.streaming(
        lambda: load("fp8").silu_mul_per_token_group_quant_fp8_colmajor(x), 5 * tokens * width
    )


def top_k_top_p(data: Data, batch: int, vocabulary: int, with_k: bool) -> Call:
    fresh = data.normal(batch, vocabulary, dtype=torch.float32, scale=3)
    logits, k, p = (
        fresh.clone(),
        data.ints([50] * batch) if with_k else None,
        data.uniform(batch, low=0.9, high=0.9),
    )
    return data.streaming(
        lambda: load("top_k").apply_top_k_top_p_triton(logits, k, p),
        2 * logits.nbytes,
        outputs=[logits],
        before_each=lambda: logits.copy_(fresh),
    )


def gumbel(data: Data, batch: int, vocabulary: int) -> Call:
    logits, counting = (
        data.normal(batch, vocabulary, dtype=torch.float32),
        data.ints(range(batch), torch.int64),
    )
    arguments = (logits, counting.int(), data.uniform(batch), counting, counting, True)
    return data.streaming(lambda: load("gumbel").gumbel_sample(*arguments), logits.nbytes)


def log_softmax(data: Data, batch: int, vocabulary: int) -> Call:
    x = data.normal(batch, vocabulary, dtype=torch.float32)
    return data.streaming(
        lambda: load("invariant").log_softmax(x), 2 * x.nbytes, lambda y: (y, x.log_softmax(-1))
    )


def rms_norm(data: Data, tokens: int, hidden: int) -> Call:
    x, weight = data.normal(tokens, hidden), data.normal(hidden)
    return data.streaming(
        lambda: load("invariant").rms_norm_batch_invariant(x, weight),
        2 * x.nbytes,
        lambda y: (y, torch.rms_norm(x.float(), (hidden,), weight.float())),
    )


def merge_states(data: Data, tokens: int, heads: int, width: int) -> Call:
    merge = attention("merge_attn_states").merge_attn_states
    parts, sums, out = (
        data.normal(2, tokens, heads, width),
        data.uniform(2, heads, tokens),
        data.output(tokens, heads, width),
    )
    return data.streaming(
        lambda: merge(out, parts[0], sums[0], parts[1], sums[1]),
        3 * out.nbytes,
        lambda _: (out, (parts * sums.softmax(0).mT[..., None]).sum(0)),
    )


def mrope(data: Data, tokens: int, heads: int, kv_heads: int) -> Call:
    q, k, angles = (
        data.normal(tokens, heads * 128),
        data.normal(tokens, kv_heads * 128),
        data.uniform(1, tokens, 64).repeat(3, 1, 1),
    )
    arguments = (q, k, angles.cos().bfloat16(), angles.sin().bfloat16(), [16, 24, 24], 128, 128, False)
    return data.streaming(lambda: load("mrope").triton_mrope(*arguments), 2 * (q.nbytes + k.nbytes))


def write_cache(data: Data, tokens: int, kv_heads: int) -> Call:
    write = attention("reshape_and_cache_flash").triton_reshape_and_cache_flash
    (k, v), one = data.normal(2, tokens, kv_heads, 128), data.uniform(1, low=1, high=1)
    keys, values = data.normal(tokens // 8, 2, 16, kv_heads, 128, dtype=FP8).unbind(1)
    slots = data.ints(torch.randperm(2 * tokens)[:tokens], torch.int64)
    return data.streaming(
        lambda: write(k, v, keys, values, slots, "fp8", one, one),
        6 * k.numel(),
        lambda _: (keys.float().flatten(0, 1)[slots], k.to(FP8)),
    )


CASES = cases(
    "rows",
    {
        "group_quant_fp8": (group_quant, (4096, 7168), (5, 256)),
        "silu_quant_fp8": (silu_quant, (32768, 2048), (128, 256)),
        "top_k_top_p_64": (top_k_top_p, (64, 151936, True), (2, 9000, True)),
        "top_p_64": (top_k_top_p, (64, 151936, False), (2, 9000, False)),
        "gumbel_64": (gumbel, (64, 151936), (2, 3000)),
        "invariant_log_softmax_64": (log_softmax, (64, 151936), (2, 3000)),
        "invariant_rms_norm": (rms_norm, (8192, 4096), (3, 2048)),
        "merge_states": (merge_states, (4096, 32, 128), (5, 2, 128)),
        "mrope": (mrope, (8192, 28, 4), (5, 28, 4)),
        "write_cache_fp8": (write_cache, (8192, 8), (16, 8)),
    },
)
