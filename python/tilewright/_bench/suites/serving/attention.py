"""Paged, extend, split and latent attention. Pages are shuffled, and the lengths of decodes are ragged."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from torch.nn.attention import SDPBackend, sdpa_kernel

from tilewright._bench.suites.serving.libraries import FP8, attention, load
from tilewright._bench.suites.serving.replay import Call, Data, Tensors, cases

_PAGE = 16


def _ragged(count: int, mean: int) -> list[int]:
    return [int(n) for n in torch.linspace(0.5 * mean + 1, 1.5 * mean, count)[torch.randperm(count)]]


def _exact(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    window: int = 0,
    causal: bool = True,
    sinks: torch.Tensor | None = None,
) -> torch.Tensor:
    """The last rows of one sequence, from tensors of (token, head, width)."""
    q, k, v = (t.float().transpose(0, 1) for t in (q[-64:], k, v))
    k, v = (t.repeat_interleave(len(q) // len(k), 0) for t in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    at = torch.arange(k.shape[1], device=q.device)
    behind = at[-q.shape[1] :, None] - at
    if causal:
        scores.masked_fill_((behind < 0) | (behind >= (window or len(at))), float("-inf"))
    if sinks is not None:
        scores = torch.cat([scores, sinks.float()[:, None, None].expand(-1, q.shape[1], 1)], -1)
    return (scores.softmax(-1)[..., : len(at)] @ v).transpose(0, 1)


def _cudnn(
    data: Data, batch: int, heads: int, kv_heads: int, length: int, width: int, causal: bool = True
) -> Callable[[], None]:
    q, k, v = (data.normal(batch, h, length, width) for h in (heads, kv_heads, kv_heads))

    def call() -> None:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.MATH):
            torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    return call


def _page_table(data: Data, lengths: Sequence[int]) -> torch.Tensor:
    most = triton.cdiv(max(lengths), 256) * 256 // _PAGE
    return data.ints(torch.randperm(len(lengths) * most).view(len(lengths), most))


def unified(
    data: Data,
    batch: int,
    new: int,
    length: int,
    heads: int,
    kv_heads: int,
    width: int,
    window: int = 0,
    fp8: bool = False,
) -> Call:
    vllm = attention("unified_attention")
    lengths = _ragged(batch, length) if new == 1 else [length] * batch
    table = _page_table(data, lengths)
    k, v = data.normal(table.numel(), 2, _PAGE, kv_heads, width, dtype=FP8 if fp8 else torch.bfloat16).unbind(
        1
    )
    q, out = data.normal(batch * new, heads, width), data.output(batch * new, heads, width)
    sinks = data.normal(heads) if window else None
    one, split_below = data.uniform(1, low=1, high=1).expand(batch, kv_heads), 128 // kv_heads
    parts = [data.output(split_below, heads, 16, *last, dtype=torch.float32) for last in ((width,), (), ())]
    sequences = (data.starts([new] * batch), new, data.ints(lengths), max(lengths))
    arguments = (
        q,
        k,
        v,
        out,
        *sequences,
        width**-0.5,
        True,
        (window - 1, 0),
        table,
        0,
        None,
        one,
        one,
        split_below,
        16,
        *parts,
    )

    def call() -> None:
        vllm.unified_attention(*arguments, sinks=sinks, kv_quant_mode=vllm.KVQuantMode(int(fp8)))

    def check(_: object) -> Tensors:
        keys, values = (
            t.view(torch.uint8)[table[-1]].view(t.dtype).flatten(0, 1)[: lengths[-1]] for t in (k, v)
        )
        return out[-new:][-64:], _exact(q[-new:], keys, values, window, sinks=sinks)

    if new == 1 or window:
        return data.streaming(call, 2 * q.nbytes + sum(lengths) * 2 * k[0, 0].nbytes, check)
    return Call(
        call,
        _cudnn(data, batch, heads, kv_heads, length, width),
        check,
        2 * batch * heads * length**2 * width,
    )


def extend(data: Data, batch: int, prefix: int, new: int, heads: int, kv_heads: int, width: int) -> Call:
    sglang = load("sglang.srt.layers.attention.triton_ops.extend_attention")
    q, out = data.normal(batch * new, heads, width), data.output(batch * new, heads, width)
    k, v = data.normal(2, batch * new, kv_heads, width)
    old_k, old_v = data.normal(2, batch * prefix + 1, kv_heads, width)
    slots = data.ints(torch.randperm(batch * prefix + 1), torch.int64)
    starts = data.starts([new] * batch, torch.int64), data.starts([prefix] * batch)

    def check(_: object) -> Tensors:
        mine = slots[(batch - 1) * prefix : batch * prefix]
        return out[-64:], _exact(q, torch.cat([old_k[mine], k[-new:]]), torch.cat([old_v[mine], v[-new:]]))

    pairs = (
        new * new + 2 * prefix * new
    )  # Twice the scores of a sequence. cuDNN gets a causal square of as many.
    return Call(
        lambda: sglang.extend_attention_fwd(
            q, k, v, out, old_k, old_v, *starts, slots, None, True, None, new, 1.0, 1.0
        ),
        _cudnn(data, batch, heads, kv_heads, round(pairs**0.5 / 64) * 64, width),
        check,
        2 * batch * heads * pairs * width,
    )


def vision(data: Data, batch: int, length: int, heads: int, width: int) -> Call:
    q, k, v = data.normal(3, batch * length, heads, width)
    out, starts, lengths = data.output(*q.shape), data.starts([length] * batch), data.ints([length] * batch)
    return Call(
        lambda: attention("prefill_attention").context_attention_fwd(
            q, k, v, out, starts, lengths, length, is_causal=False
        ),
        _cudnn(data, batch, heads, heads, length, width, causal=False),
        lambda _: (out[-64:], _exact(q, k[-length:], v[-length:], causal=False)),
        4 * batch * heads * length**2 * width,
    )


def split_decode(
    data: Data, library: str, batch: int, length: int, heads: int, kv_heads: int, width: int
) -> Call:
    """A width of 576 is latent attention, whose values are the first 512 columns of its keys."""
    lengths, is_latent, splits = _ragged(batch, length), width == 576, 8
    table = _page_table(data, lengths)
    k = data.normal(table.numel(), _PAGE, kv_heads, width)
    v = k[..., :512] if is_latent else data.normal(*k.shape)
    q, out = data.normal(batch, heads, width), data.output(batch, heads, v.shape[-1])
    slots = (table[:, :, None] * _PAGE + data.ints(range(_PAGE), torch.int64)).flatten(1)
    keys, values = k.flatten(0, 1), v.flatten(0, 1)
    arguments: tuple[Any, ...]
    if library == "vllm":
        module, one = attention("decode_attention"), data.uniform(1, low=1, high=1)
        parts = data.output(batch, heads, splits, v.shape[-1] + 1, dtype=torch.float32)
        arguments = (
            q,
            k,
            v,
            out,
            data.output(batch, heads),
            table,
            data.ints(lengths),
            parts,
            splits,
            width**-0.5,
            _PAGE,
            0.0,
            one,
            one,
        )
    else:
        module = load("sglang.srt.layers.attention.triton_ops.decode_attention")
        both = [
            data.output(batch, heads, splits, *last, dtype=torch.float32) for last in ((v.shape[-1],), ())
        ]
        used = torch.cat([each[:n] for each, n in zip(slots, lengths, strict=True)])
        arguments = (
            q,
            keys,
            values,
            out,
            data.starts(lengths),
            used,
            *both,
            data.ints([splits] * batch),
            splits,
            width**-0.5,
            1.0,
            1.0,
            0.0,
            None,
            -1,
        )
    last = slots[-1, : lengths[-1]]
    return data.streaming(
        lambda: module.decode_attention_fwd(*arguments, is_latent),
        sum(lengths) * k[0, 0].nbytes * (1 if is_latent else 2),
        lambda _: (out[-1:], _exact(q[-1:], keys[last], values[last])),
    )


_LLAMA, _GPT_OSS, _LATENT = (32, 8, 128), (64, 8, 64), (16, 1, 576)
CASES = cases(
    "prefill",
    {
        "unified_prefill": (unified, (2, 4096, 4096, *_LLAMA), (2, 70, 70, 8, 2, 128)),
        "unified_prefill_window": (unified, (2, 4096, 4096, *_GPT_OSS, 128), (2, 200, 200, 8, 1, 64, 128)),
        "sgl_extend": (extend, (4, 0, 2048, *_LLAMA), (2, 0, 150, 4, 1, 128)),
        "sgl_extend_prefix": (extend, (4, 4096, 1024, *_LLAMA), (2, 100, 150, 4, 1, 128)),
        "vision_prefill_d80": (vision, (4, 4096, 16, 80), (2, 150, 2, 80)),
    },
) | cases(
    "decode",
    {
        "unified_decode_64": (unified, (64, 1, 4096, *_LLAMA), (17, 1, 40, *_LLAMA)),
        "unified_decode_4_split": (unified, (4, 1, 16384, *_LLAMA), (2, 1, 300, 8, 2, 128)),
        "unified_decode_64_fp8": (unified, (64, 1, 4096, *_LLAMA, 0, True), (17, 1, 40, *_LLAMA, 0, True)),
        "sgl_decode_64": (split_decode, ("sglang", 64, 4096, *_LLAMA), ("sglang", 2, 300, 8, 2, 128)),
        "sgl_mla_decode_64": (split_decode, ("sglang", 64, 4096, *_LATENT), ("sglang", 2, 300, *_LATENT)),
        "mla_decode_64": (split_decode, ("vllm", 64, 4096, *_LATENT), ("vllm", 2, 300, *_LATENT)),
    },
)
