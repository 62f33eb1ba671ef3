"""The cases of libraries.py, and the process that runs one: `library_cases.py NAME BACKEND small|full`.

A case gives two functions that return lists of tensors: the library's, and the reference's in float32. A
reference may cover only the first rows of each.
"""

import ast
import copy
import json
import os
import sys
import tempfile
import types
from pathlib import Path

import torch
import torch.nn.functional as F
import triton
from triton.runtime.autotuner import Autotuner

NAME, BACKEND, SIZE = sys.argv[1:]
DEVICE = "cpu" if BACKEND in ("cpu", "sim") else "cuda"


def size(full, small):
    return small if SIZE == "small" else full


def randn(*shape, dtype=torch.bfloat16, scale=1.0):
    return (torch.randn(*shape, device=DEVICE) * scale).to(dtype)


def with_gradients(function, reference, inputs, rows=None):
    """Both passes. Libraries overwrite their inputs and gradients, so each call gets copies."""
    weights = []

    def both_passes(call, given):
        given = [tensor.requires_grad_() for tensor in given]
        outputs = call(*given)
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        weights.extend(torch.randn_like(output) for output in outputs[len(weights) :])
        incoming = [first(w, out).to(out.dtype, copy=True) for w, out in zip(weights, outputs, strict=True)]
        return [output.detach() for output in outputs] + list(torch.autograd.grad(outputs, given, incoming))

    return (
        lambda: both_passes(function, [tensor.clone() for tensor in inputs]),
        lambda: both_passes(reference, [tensor[:rows].to(torch.float32, copy=True) for tensor in inputs]),
    )


def first(tensor, like):
    return tensor[: len(like)] if tensor.dim() else tensor


def causal_attention(q, k, v):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf).softmax(-1) @ v


# ---- Liger-Kernel ----


def liger_rms_norm():
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    return with_gradients(
        lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        [randn(size(32768, 40), 4096), randn(4096)],
    )


def liger_rope():
    from liger_kernel.ops.rope import LigerRopeFunction

    batch, tokens = size((8, 2048), (2, 16))
    angles = randn(1, tokens, 64, dtype=torch.float32).repeat(1, 1, 2)
    cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()

    def rotate(x):
        return x * cos + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin

    return with_gradients(
        lambda q, k: LigerRopeFunction.apply(q, k, cos, sin),
        lambda q, k: (rotate(q), rotate(k)),
        [randn(batch, tokens, heads, 128).transpose(1, 2) for heads in (32, 8)],
        rows=1,
    )


def liger_swiglu():
    from liger_kernel.ops.swiglu import LigerSiLUMulFunction

    inputs = [randn(size(8192, 16), 14336) for _ in range(2)]
    return with_gradients(LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, inputs, rows=512)


def liger_linear_cross_entropy():
    from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction

    tokens, width, words = size((4096, 2048, 32000), (16, 64, 32000))
    targets = torch.randint(words, (tokens,), device=DEVICE)
    return with_gradients(
        lambda x, w: LigerFusedLinearCrossEntropyFunction.apply(x, w, targets)[0],
        lambda x, w: F.cross_entropy(x @ w.T, targets),
        [randn(tokens, width), randn(words, width, scale=width**-0.5)],
    )


# ---- fla-core ----


def recurrence(step):
    """Linear attention, a token at a time. `step` updates each head's state."""

    def run(q, k, v, *gates):
        state, outputs = q.new_zeros(q.shape[0], *q.shape[2:], v.shape[-1]), []
        for query, *token in zip(*(x.unbind(1) for x in (q, k, v, *gates)), strict=True):
            state = step(state, *token)
            outputs.append((query[..., None] * state).sum(-2) * q.shape[-1] ** -0.5)
        return torch.stack(outputs, 1)

    return run


def fla_shape():
    return *size((32, 320, 16), (2, 128, 16)), 128


def fla_gla():
    from fla.ops.gla import chunk_gla

    def step(state, k, v, g):
        return state * g.exp()[..., None] + k[..., None] * v[..., None, :]

    q, k, v, g = (randn(*fla_shape()) for _ in range(4))
    inputs = [q, k, v, F.logsigmoid(g.float()) / 16]
    return with_gradients(lambda *x: chunk_gla(*x)[0], recurrence(step), inputs, rows=1)


def fla_gated_delta_rule():
    from fla.ops.common import chunk_o
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    # fla refuses this backward pass on Hopper before Triton 3.7.1, whose own compiler may get it wrong.
    chunk_o.TRITON_ABOVE_3_7_1 = True

    def step(state, k, v, g, beta):
        state = state * g.exp()[..., None, None]
        change = beta[..., None] * (v - (k[..., None] * state).sum(-2))
        return state + k[..., None] * change[..., None, :]

    q, k, v = (randn(*fla_shape()) for _ in range(3))
    g, beta = (randn(*fla_shape()[:3], dtype=torch.float32) for _ in range(2))
    inputs = [
        F.normalize(q, dim=-1),
        F.normalize(k, dim=-1),
        v,
        F.logsigmoid(g) / 16,
        beta.sigmoid().bfloat16(),
    ]
    return with_gradients(lambda *x: chunk_gated_delta_rule(*x)[0], recurrence(step), inputs, rows=1)


# ---- torch.compile and Helion ----


class Transformer(torch.nn.Module):
    def __init__(self, words, width, layers):
        super().__init__()
        self.embed, self.unembed = torch.nn.Embedding(words, width), torch.nn.Linear(width, words)
        shapes = ((width, 3 * width), (width, width), (width, 4 * width), (4 * width, width))
        self.layers = torch.nn.ModuleList(
            torch.nn.ModuleList(
                [torch.nn.LayerNorm(width), *(torch.nn.Linear(*s, bias=False) for s in shapes)]
            )
            for _ in range(layers)
        )

    def forward(self, tokens):
        x = self.embed(tokens)
        for norm, qkv, mix, up, down in self.layers:
            heads = qkv(norm(x)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4).unbind()
            x = x + mix(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
            x = x + down(F.gelu(up(F.rms_norm(x, x.shape[-1:], eps=1e-6))))
        return F.cross_entropy(self.unembed(x).flatten(0, 1), tokens.roll(-1, 1).flatten())


def transformer_step():
    from torch._inductor import config

    config.cpu_backend = "triton"
    words, width, batch, length = size((8192, 512, 32, 1024), (512, 128, 2, 64))
    model = Transformer(words, width, layers=2).to(DEVICE)
    eager, compiled = copy.deepcopy(model), torch.compile(model)
    tokens = torch.randint(words, (batch, length), device=DEVICE)

    def step(network, narrow):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=narrow):
            loss = network(tokens)
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        with torch.no_grad():
            torch._foreach_add_(list(network.parameters()), gradients, alpha=-1e-3)
        return [loss.detach(), *gradients]

    return lambda: step(compiled, narrow=True), lambda: step(eager, narrow=False)


def flex_attention():
    from torch.nn.attention import flex_attention as flex

    batch, length = size((8, 2048), (1, 256))
    mask = flex.create_block_mask(lambda _b, _h, q, k: q >= k, None, None, length, length, DEVICE)
    compiled = torch.compile(flex.flex_attention)
    inputs = [randn(batch, 16, length, 128) for _ in range(3)]
    return with_gradients(lambda *x: compiled(*x, block_mask=mask), causal_attention, inputs, rows=1)


def product(function, dtype=torch.bfloat16):
    side = size(4096, 256)
    a, b = randn(side, side, dtype=dtype), randn(side, side, dtype=dtype)
    return lambda: [function(a, b)], lambda: [a.float() @ b.float()]


def max_autotune_matmul():
    """Inductor's own matmul template, tuned, and replayed from a CUDA graph."""
    from torch._inductor import config

    config.max_autotune_gemm_backends = "TRITON"
    config.test_configs.max_mm_configs = 3
    return product(torch.compile(lambda a, b: a @ b, mode="max-autotune"))


def helion_matmul():
    global hl  # Helion looks a kernel's names up in its module.
    import helion
    import helion.language as hl

    @helion.kernel(config=helion.Config(block_sizes=[128, 128, 64], l2_groupings=[8], num_stages=3))
    def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        c = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
        for rows, columns in hl.tile(c.size()):
            total = hl.zeros([rows, columns], dtype=torch.float32)
            for depth in hl.tile(a.size(1)):
                total = torch.addmm(total, a[rows, depth], b[depth, columns])
            c[rows, columns] = total
        return c

    return product(matmul)


# ---- Triton's tutorials ----


def tutorial(number):
    """Its functions and constants, unedited, without the statements that run its demonstrations."""
    (file,) = Path(os.environ["TRITON_CHECKOUT"], "python/tutorials").glob(f"{number:02}-*.py")
    module = types.ModuleType(f"tutorial_{number}")
    for statement in ast.parse(file.read_text()).body:
        text = ast.unparse(statement)
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            wanted = not text.startswith(("@triton.testing", "@pytest"))
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            wanted = not any(unused in text for unused in ("tabulate", "pytest", "proton"))
        else:
            wanted = text.startswith(("if is_hip", "properties", "tma_configs", "configs = [triton"))
            wanted |= (
                isinstance(statement, ast.Assign) and text.split()[0].isupper() and len(text.split()[0]) > 1
            )
        if wanted:
            exec(compile(ast.Module([statement], []), str(file), "exec"), vars(module))
    return module


def tutorial_elementwise():
    """Vector addition, dropout, libdevice and dependent launch."""
    add, dropout, extern, dependent = map(tutorial, (1, 4, 7, 11))
    x, y = (torch.rand(size(1 << 26, 100_001), device=DEVICE) + 1e-3 for _ in range(2))
    keep, half = (y > 0.5).int(), x / 2

    def run():
        asin = torch.empty_like(x)
        extern.asin_kernel[(triton.cdiv(len(x), 1024),)](half, asin, len(x), BLOCK_SIZE=1024)
        seeded = dropout.seeded_dropout(x, 0.25, 7)
        outputs = [add.add(x, y), dependent.add(x, y), asin, dropout.dropout(x, keep, 0.5)]
        return [*outputs, seeded[:100_000].mean() / x[:100_000].mean()]

    return run, lambda: [x + y, x + y, half.asin(), 2 * x * keep, x.new_ones(())]


def tutorial_softmax():
    softmax, x = tutorial(2).softmax, randn(size(16384, 50), 4000, dtype=torch.float32)
    return lambda: [softmax(x)], lambda: [x.softmax(-1)]


def tutorial_matmul():
    return product(tutorial(3).matmul, torch.float16)


def tutorial_layer_norm():
    layer_norm = tutorial(5).LayerNorm.apply
    return with_gradients(
        lambda x, w, b: layer_norm(x, w.shape, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b, 1e-5),
        [randn(*shape, dtype=torch.float16) for shape in ((size(16384, 48), 8192), (8192,), (8192,))],
    )


def tutorial_attention():
    module = tutorial(6)
    tuner = module._attn_fwd
    tuner.configs = [c for c in tuner.configs if set(c.kwargs.values()) == {128} and c.num_warps == 8]
    return with_gradients(
        lambda q, k, v: module._attention.apply(q, k, v, True, 128**-0.5, False),
        causal_attention,
        [randn(size(8, 1), 16, size(2048, 256), 128, dtype=torch.float16) for _ in range(3)],
        rows=1,
    )


def tutorial_grouped_matmuls():
    module, sides = tutorial(8), size((4096, 2048, 1024, 512), (256, 128))
    lhs, rhs = ([randn(n, n, dtype=torch.float16) for n in sides] for _ in range(2))
    transposed = [b.T.contiguous() for b in rhs]
    return (
        lambda: module.group_gemm_fn(lhs, rhs) + module.group_gemm_tma_fn(lhs, transposed),
        lambda: [a.float() @ b.float() for a, b in zip(lhs, rhs, strict=True)] * 2,
    )


def tutorial_persistent_matmuls():
    """Its five kernels: by pointers and by host and device descriptors, persistent or not."""
    module, side = tutorial(9), size(4096, 256)
    a, b = (randn(side, side, dtype=torch.float16) for _ in range(2))
    by_pointers = (module.matmul, module.matmul_persistent)
    by_descriptors = (module.matmul_tma, module.matmul_tma_persistent, module.matmul_descriptor_persistent)
    return (
        lambda: [call(a, b.T) for call in by_pointers] + [call(a, b, False) for call in by_descriptors],
        lambda: [a.float() @ b.float().T] * 5,
    )


# ---- The process ----


def keep_one_config():
    """The first of those nearest to Triton's default of 3 stages and 4 warps."""
    prune = Autotuner.prune_configs

    def distance(config):
        return abs(config.num_stages - 3), abs(config.num_warps - 4)

    Autotuner.prune_configs = lambda tuner, keywords: [min(prune(tuner, keywords), key=distance)]
    Autotuner._bench = lambda *_, **__: [0.0]


def check(run, reference):
    with tempfile.NamedTemporaryFile("r") as log:
        if BACKEND != "triton":
            os.environ["TILEWRIGHT_LOG"] = log.name
        outputs = run()
        os.environ.pop("TILEWRIGHT_LOG", None)
        launches = [json.loads(line) for line in log]
    if BACKEND != "triton" and (ran := {launch["backend"] for launch in launches}) != {BACKEND}:
        sys.exit(f"asked for {BACKEND}, but the launches ran on {ran or 'nothing of ours'}")
    pairs = zip(outputs, reference(), strict=True)
    errors = [float((first(got, want).float() - want).norm() / want.norm()) for got, want in pairs]
    kernels = sorted({f"{launch['kernel']} {launch['variant']}" for launch in launches})
    return dict(errors=[float(f"{error:.2g}") for error in errors], kernels=kernels)


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    keep_one_config()
    torch.manual_seed(0)
    run, reference = globals()[NAME]()
    result = check(run, reference)
    if DEVICE == "cuda":
        torch.cuda.empty_cache()  # Dozens of these processes wait on one GPU.
    print(json.dumps(result), file=answers, flush=True)
    if sys.stdin.readline():
        run(), run()  # Inductor records its CUDA graph in these.
        ms = triton.testing.do_bench(run, warmup=20, rep=100, return_mode="median")
        if DEVICE == "cuda":
            torch.cuda.empty_cache()
        print(json.dumps(dict(ms=ms)), file=answers, flush=True)
        sys.stdin.readline()  # Ending now would disturb the next one's timing.


if __name__ == "__main__":
    main()
