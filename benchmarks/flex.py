"""Checks and times the kernel that torch.compile writes for flex attention: causal, with ALiBi.

    python flex.py [--backends triton,native] [--json FILE]   on a GPU

Inductor chooses the config. The vendor figure is cuDNN's plain causal attention: a ceiling, not the same job.
"""

import argparse
import functools
import itertools
import sys
import types

import common
import torch
import triton
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tilewright
from tilewright._bench import timing
from tilewright._bench.suites import attention
from tilewright._bench.workload import TOLERANCE, randn

B, H, S, D = 4, 32, 4096, 128


def causal(batch, head, query, key):
    return query >= key


def alibi(score, batch, head, query, key):
    return score + (key - query) * torch.exp2(-8.0 * (head + 1) / H)


def attend(q, k, v, block_mask):
    return flex_attention(q, k, v, score_mod=alibi, block_mask=block_mask)


def expected(q, k, v):
    positions = torch.arange(q.shape[2], device=q.device)
    query, key = positions[:, None], positions[None, :]
    want = torch.empty_like(q, dtype=torch.float32)
    for b, h in itertools.product(*map(range, q.shape[:2])):
        scores = alibi(q[b, h].float() @ k[b, h].float().T * D**-0.5, b, positions[h], query, key)
        want[b, h] = scores.where(causal(b, h, query, key), float("-inf")).softmax(1) @ v[b, h].float()
    return want


def compile_for(backend, arguments):
    """Gives the call, and the metadata of each kernel that compiling it made."""
    # Dynamo keeps what it compiled on the code object, so each backend needs its own.
    function = types.FunctionType(attend.__code__.replace(co_name=f"attend_on_{backend}"), globals())
    compiled, kernels = torch.compile(function, fullgraph=True, dynamic=False), []
    with tilewright.backend(backend), triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda *, metadata, **_: kernels.append(metadata)
        compiled(*arguments)
    return lambda: compiled(*arguments), kernels


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backends", default="triton,native", type=lambda text: text.split(","))
    parser.add_argument("--json", help="a file for the results")
    args = parser.parse_args()
    # Starting Inductor's workers costs more than compiling one kernel, and the listener would not hear them.
    from torch._inductor import config

    config.compile_threads = 1

    torch.manual_seed(0)
    q, k, v = (randn("cuda", B, H, S, D) for _ in range(3))
    block_mask = create_block_mask(causal, None, None, S, S, device="cuda")
    want = expected(q, k, v)
    contestants, failed = {"vendor": ("triton", lambda: attention.cudnn(q, k, v, True))}, []
    for backend in args.backends:
        call, kernels = compile_for(backend, (q, k, v, block_mask))
        with tilewright.backend(backend):
            error = ((call().float() - want).norm(dim=-1) / want.norm(dim=-1)).max().item()
        compilers = {kernel.get("tw_backend", "triton") for kernel in kernels}
        print(f"{backend}: error {error:.3g}, compiled by {', '.join(compilers) or 'an earlier run'}")
        if error < TOLERANCE and (backend in ("triton", "auto") or compilers == {backend}):
            contestants[backend] = (backend, call)
        else:
            failed.append(backend)

    contestants["vendor"][1]()  # the first call picks and loads a kernel
    entered = [
        (functools.partial(tilewright.backend, backend), call) for backend, call in contestants.values()
    ]
    ms = dict(zip(contestants, map(timing.median, timing.race(entered)), strict=True))
    print(
        *(f"{name}: {ms['vendor'] / time:.2f} of the vendor's speed" for name, time in ms.items()), sep="\n"
    )
    row = dict(group="styles", flops=2 * B * H * S * S * D, bytes=0, ms=ms)
    common.save(args.json, failed=["flex_attention"] if failed else [], cases={"flex_attention": row})
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
