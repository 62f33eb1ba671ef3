"""The steps of training.py, and the process that runs one: `training_steps.py NAME BACKEND quick|full`.

Both train the same two-layer language model in bfloat16, and differ in how it mixes tokens.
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

WORDS, WIDTH, HEAD, LAYERS, BATCH, LENGTH = 8192, 2048, 128, 2, 2, 4096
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

    def forward(self, x, mix):
        normal = self.before_mixing(x)
        x = x + self.output(mix(*(each(normal).unflatten(-1, (-1, HEAD)) for each in self.inputs)).flatten(2))
        normal = self.before_mlp(x)
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal))


class Model(torch.nn.Module):
    """`mix` takes `inputs` tensors of [batch, token, head, feature], and gives one."""

    def __init__(self, inputs):
        super().__init__()
        self.embed, self.unembed = torch.nn.Embedding(WORDS, WIDTH), torch.nn.Linear(WIDTH, WORDS, False)
        self.layers = torch.nn.ModuleList(Layer(inputs) for _ in range(LAYERS))
        self.norm = torch.nn.RMSNorm(WIDTH, 1e-6)

    def forward(self, tokens, mix):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, mix)
        logits = self.unembed(self.norm(x)).flatten(0, 1)
        return F.cross_entropy(logits.float(), tokens.roll(-1, 1).flatten())


def flex_transformer():
    """Gives the model, the options of torch.compile, the mixer, and the mixer of the reference."""
    from torch._inductor import list_mode_options
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda _b, _h, query, key: query >= key, None, None, LENGTH, LENGTH, DEVICE)

    def mix(*qkv):
        return flex_attention(*(x.transpose(1, 2) for x in qkv), block_mask=mask).transpose(1, 2)

    def exact(*qkv):
        attended = F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), is_causal=True)
        return attended.transpose(1, 2)

    return Model(3), list_mode_options("max-autotune"), mix, exact


def gla_transformer():
    from fla.ops.gla import chunk_gla

    def decay(g):
        return F.logsigmoid(g.float()) / 16

    def exact(q, k, v, g):
        """In chunks short enough for float32 to hold the inverse of their decay."""
        state, outputs = q.new_zeros(BATCH, WIDTH // HEAD, HEAD, HEAD), []
        chunks = (x.transpose(1, 2).split(128, 2) for x in (q * HEAD**-0.5, k, v, decay(g)))
        for queries, keys, values, gates in zip(*chunks, strict=True):
            kept = gates.cumsum(2).exp()
            queries, keys = queries * kept, keys / kept
            outputs.append(queries @ state + (queries @ keys.mT).tril() @ values)
            state = (state + keys.mT @ values) * kept[:, :, -1, :, None]
        return torch.cat(outputs, 2).transpose(1, 2)

    return Model(4), {}, lambda q, k, v, g: chunk_gla(q, k, v, decay(g))[0], exact


def cut_tuning(options):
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
    prune = Autotuner.prune_configs

    def keep_four(tuner, keywords):
        configs = prune(tuner, keywords)
        usual = [c for c in configs if c.num_warps in (4, 8) and c.num_stages == 3] or configs
        kept = sorted(usual, key=lambda config: list(config.kwargs.values()))[-4:]
        with ThreadPoolExecutor(4) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for config in kept:
                tuner.fn.run(**tuner.nargs, **(keywords | config.all_kwargs() | dict(warmup=True)))
        return kept

    Autotuner.prune_configs = keep_four
    return options | dict(coordinate_descent_tuning=False)


def tune_alone():
    """Other steps compile at the same time, and would spoil each other's choice of configs."""
    from torch._inductor.runtime.benchmarking import InductorBenchmarker

    def locked(measure):
        @functools.wraps(measure)
        def measure_alone(*arguments, **keywords):
            with open(os.environ["TUNING_LOCK"]) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                return measure(*arguments, **keywords)

        return measure_alone

    InductorBenchmarker.benchmark_gpu = locked(InductorBenchmarker.benchmark_gpu)
    triton.testing.do_bench = locked(triton.testing.do_bench)


def gradients_of(network, parameters, tokens, mix):
    loss = network(tokens, mix)
    return [loss.detach(), *torch.autograd.grad(loss, parameters)]


def check(step, model, tokens, exact, backend):
    print("compiling and tuning", file=sys.stderr)
    step()
    print("checking", file=sys.stderr)
    with log.observe() as launches:
        step()  # Under max-autotune, this one records the graph that the later ones replay.
    if backend != "triton" and (ran := {launch and launch.backend for launch in launches}) != {backend}:
        sys.exit(f"asked for {backend}, but the launches ran on {ran or 'nothing of ours'}")
    wide = copy.deepcopy(model).float()
    expected = gradients_of(wide, list(wide.parameters()), tokens, exact)
    errors = [float((got - want).norm() / want.norm()) for got, want in zip(step(), expected, strict=True)]
    return dict(errors=[float(f"{error:.2g}") for error in errors], launches=len(launches))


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
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model, options, mix, exact = globals()[name]()
        tokens = torch.randint(WORDS, (BATCH, LENGTH))
    parameters = list(model.bfloat16().parameters())
    options = cut_tuning(options) if tuning == "quick" else options
    compiled = torch.compile(model, dynamic=False, options=options)

    def step():
        torch.compiler.cudagraph_mark_step_begin()
        results = gradients_of(compiled, parameters, tokens, mix)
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
