"""The steps of training.py, and the process that runs one: `training_steps.py NAME BACKEND quick|full`.

Both train the same four-layer language model in bfloat16, and differ in how it mixes tokens. A layer is
compiled once and serves all four. The embedding, the head and the update run eagerly.
"""

import collections
import copy
import fcntl
import functools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.nn.functional as F
import triton
from triton.runtime.autotuner import Autotuner

from tilewright._provenance import log

WORDS, WIDTH, HEAD, LAYERS, BATCH, LENGTH = 8192, 2048, 128, 4, 2, 4096
DEVICE = "cuda"
STEPS_A_TURN = 5


class Layer(torch.nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.before_mixing, self.before_mlp = (torch.nn.RMSNorm(WIDTH, 1e-6) for _ in range(2))
        self.inputs = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH, False) for _ in range(inputs))
        self.output = torch.nn.Linear(WIDTH, WIDTH, False)
        self.gate, self.up = (torch.nn.Linear(WIDTH, 4 * WIDTH, False) for _ in range(2))
        self.down = torch.nn.Linear(4 * WIDTH, WIDTH, False)

    def project(self, x):
        """The mixer's inputs, as [batch, token, head, feature]."""
        normal = self.before_mixing(x)
        return [each(normal).unflatten(-1, (-1, HEAD)) for each in self.inputs]

    def finish(self, x, mixed):
        x = x + self.output(mixed.flatten(2))
        normal = self.before_mlp(x)
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal))


class Model(torch.nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.embed, self.unembed = torch.nn.Embedding(WORDS, WIDTH), torch.nn.Linear(WIDTH, WORDS, False)
        self.layers = torch.nn.ModuleList(Layer(inputs) for _ in range(LAYERS))
        self.norm = torch.nn.RMSNorm(WIDTH, 1e-6)

    def forward(self, tokens, run_layer):
        x = self.embed(tokens)
        for layer in self.layers:
            x = run_layer(layer, x)
        return F.cross_entropy(self.unembed(self.norm(x)).flatten(0, 1).float(), tokens.roll(-1, 1).flatten())


def compiled(function, options=None):
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def flex_transformer(quick):
    """Gives the model, what runs a layer, and what runs one for the reference."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda _b, _h, query, key: query >= key, None, None, LENGTH, LENGTH, DEVICE)

    def run(layer, x):
        heads = [each.transpose(1, 2) for each in layer.project(x)]
        return layer.finish(x, flex_attention(*heads, block_mask=mask).transpose(1, 2))

    def exact(layer, x):
        heads = [each.transpose(1, 2) for each in layer.project(x)]
        return layer.finish(x, F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2))

    # The mode max-autotune-no-cudagraphs.
    return Model(3), compiled(run, dict(max_autotune=True, coordinate_descent_tuning=not quick)), exact


def gla_transformer(_quick):
    from fla.ops.gla import chunk_gla

    def project(layer, x):
        q, k, v, g = layer.project(x)
        return q, k, v, F.logsigmoid(g.float()) / 16

    def exact(layer, x):
        """In chunks short enough for float32 to hold the inverse of their decay."""
        state, outputs = x.new_zeros(BATCH, WIDTH // HEAD, HEAD, HEAD), []
        chunks = (each.transpose(1, 2).split(128, 2) for each in project(layer, x))
        for queries, keys, values, gates in zip(*chunks, strict=True):
            kept = gates.cumsum(2).exp()
            queries, keys = queries * kept * HEAD**-0.5, keys / kept
            outputs.append(queries @ state + (queries @ keys.mT).tril() @ values)
            state = (state + keys.mT @ values) * kept[:, :, -1, :, None]
        return layer.finish(x, torch.cat(outputs, 2).transpose(1, 2))

    # fla keeps its kernels out of torch.compile, so the layer is compiled on either side of them.
    before, after = compiled(project), compiled(Layer.finish)
    return Model(4), lambda layer, x: after(layer, x, chunk_gla(*before(layer, x))[0]), exact


def cut_tuning():
    """Keeps two of Inductor's tiles for a product, four for each pass of attention, and four an autotuner."""
    from torch._inductor.template_heuristics import triton as heuristics

    products, flex = heuristics.CUDAMMTemplateConfigHeuristic(), heuristics.CUDAConfigHeuristic()
    flex.flex_attn_bwd_autotune_configs = [
        c for c in flex.flex_attn_bwd_autotune_configs if c.num_stages == 3
    ]
    flex.flex_attn_fwd_autotune_configs = [
        c for c in flex.flex_attn_fwd_autotune_configs if c.block_m == 16 * c.num_warps and c.num_stages > 1
    ]
    products.mm_configs = [
        c for c in products.mm_configs if (c.block_m, c.block_n, c.block_k) == (128, 128, 64)
    ]
    create, prune = Autotuner.__init__, Autotuner.prune_configs

    def create_with_four(tuner, *arguments, **keywords):
        create(tuner, *arguments, **keywords)
        own = tuner.early_config_prune or (lambda configs, *_, **__: configs)

        def keep_four(*arguments, **keywords):
            configs = own(*arguments, **keywords)
            usual = [c for c in configs if c.num_warps in (4, 8) and c.num_stages == 3] or configs
            return sorted(usual, key=lambda config: list(config.kwargs.values()))[-4:]

        tuner.early_config_prune = keep_four

    def prune_and_compile(tuner, keywords):
        """Stock Triton would compile one config after another."""
        configs = prune(tuner, keywords)
        with ThreadPoolExecutor(4) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for config in configs:
                tuner.fn.run(**tuner.nargs, **(keywords | config.all_kwargs() | dict(warmup=True)))
        return configs

    Autotuner.__init__, Autotuner.prune_configs = create_with_four, prune_and_compile


def tune_alone():
    """Other steps compile at the same time, and would spoil each other's choice of configs."""
    from torch._inductor.runtime.benchmarking import InductorBenchmarker

    def locked(measure):
        @functools.wraps(measure)
        def measure_alone(*arguments, **keywords):
            next(filter(callable, (*arguments, *keywords.values())))()  # It may have to compile.
            with open(os.environ["TUNING_LOCK"]) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                return measure(*arguments, **keywords)

        return measure_alone

    InductorBenchmarker.benchmark_gpu = locked(InductorBenchmarker.benchmark_gpu)
    triton.testing.do_bench = locked(triton.testing.do_bench)


def gradients_of(model, tokens, run_layer):
    loss = model(tokens, run_layer)
    return [loss.detach(), *torch.autograd.grad(loss, list(model.parameters()))]


def check(step, model, tokens, exact, backend):
    print("compiling and tuning", file=sys.stderr)
    step()
    print("checking", file=sys.stderr)
    with log.observe() as launches:
        step()
    # Stock Triton runs with none of the plug-in, and so with no log.
    required = [] if backend == "auto" else [backend]
    objection = None if backend == "triton" else log.objection(launches, *required)
    expected = gradients_of(copy.deepcopy(model).float(), tokens, exact)
    errors = [float((got - want).norm() / want.norm()) for got, want in zip(step(), expected, strict=True)]
    return dict(
        errors=[float(f"{error:.2g}") for error in errors], launches=len(launches), objection=objection
    )


def milliseconds(step):
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS_A_TURN):
        step()
    torch.cuda.synchronize()
    return dict(ms=(time.perf_counter() - start) * 1e3 / STEPS_A_TURN)


def profile(step):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(STEPS_A_TURN):
            step()
        torch.cuda.synchronize()
    times = collections.Counter()
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name] += event.time_range.elapsed_us() / 1e3 / STEPS_A_TURN
    return dict(kernel_ms=times, card=torch.cuda.get_device_name())


def main(name, backend, tuning):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    tune_alone()
    if tuning == "quick":
        cut_tuning()
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model, run_layer, exact = globals()[name](tuning == "quick")
        tokens = torch.randint(WORDS, (BATCH, LENGTH))
    parameters = list(model.bfloat16().parameters())

    def step():
        results = gradients_of(model, tokens, run_layer)
        with torch.no_grad():
            torch._foreach_add_(parameters, results[1:], alpha=-1e-3)
        return results

    result = check(step, model, tokens, exact, backend)
    torch.cuda.empty_cache()
    print(json.dumps(result), file=answers, flush=True)
    for question in sys.stdin:
        answer = dict(time=milliseconds, profile=profile)[question.strip()](step)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
