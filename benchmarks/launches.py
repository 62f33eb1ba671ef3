"""What launches cost besides their kernels: host time, the log, and device memory.

python launches.py time native           microseconds a launch beside stock, with the log off and on
python launches.py memory native         device memory besides tensors, over a million launches
python launches.py summary               `tilewright record --log` on a million lines, with no GPU
"""

import argparse
import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

MILLION = 1_000_000
BATCHES = 41
SAMPLE = Path(__file__).parent.parent / "tests/formats/launch-log.1.jsonl"


def cases(device):
    import triton

    from tilewright._bench.suites import matmuls, rowwise
    from tilewright._bench.workload import randn

    def tuned(kernel, key, options):
        launch_options = ("num_warps", "num_stages")
        configs = [
            triton.Config(
                {name: value for name, value in each.items() if name not in launch_options},
                **{name: value for name, value in each.items() if name in launch_options},
            )
            for each in options
        ]
        return triton.autotune(configs, [key])(kernel)

    n, (M, N, K) = 10001, (256, 512, 320)
    vectors = [randn(device, n) for _ in range(3)]
    sets = [[randn(device, *shape) for shape in ((M, K), (K, N), (M, N))] for _ in range(8)]
    changing = itertools.cycle(sets)
    tuned_swiglu = tuned(rowwise.swiglu_kernel, "n", [dict(BLOCK=1024), dict(BLOCK=4096)])
    tuned_matmul = tuned(matmuls.matmul_kernel, "M", matmuls.TILES[:2])

    def swiglu(kernel, **options):
        kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](*vectors, n, **options)

    def matmul(kernel, a, b, c, **options):
        kernel[matmuls.tile_grid(M, N)](a, b, c, M, N, K, *a.stride(), *b.stride(), *c.stride(), **options)

    return {
        "swiglu": lambda: swiglu(rowwise.swiglu_kernel, BLOCK=1024),
        "swiglu, autotuned": lambda: swiglu(tuned_swiglu),
        "matmul": lambda: matmul(matmuls.matmul_kernel, *sets[0], **matmuls.TILES[0]),
        "matmul, new addresses": lambda: matmul(matmuls.matmul_kernel, *next(changing), **matmuls.TILES[0]),
        "matmul, autotuned": lambda: matmul(tuned_matmul, *sets[0]),
    }


def microseconds(call, times=300):
    """Too few launches to fill the driver's queue, so the GPU's speed does not show."""
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times * 1e6


def time_launches(backend):
    """The three take turns, since a host's speed drifts. Each backend has its own autotuners."""
    from common import on

    from tilewright._plugin.variants import catch_up

    def batch(backend, call, log=None):
        with on(backend), mock.patch.dict(os.environ, {"TILEWRIGHT_LOG": log} if log else {}):
            microseconds(call, 20)
            catch_up()  # The general variant compiles in the background.
            return microseconds(call)

    with tempfile.NamedTemporaryFile() as log:
        for (name, stock), ours in zip(cases("cuda").items(), cases("cuda").values(), strict=True):
            sides = [("triton", stock), (backend, ours), (backend, ours, log.name)]
            turns = [[batch(*side) for side in sides] for _ in range(BATCHES)]
            theirs, off, logged = (statistics.median(side) for side in zip(*turns, strict=True))
            print(
                f"{name:24}stock {theirs:5.1f} us   ours {off:5.1f} us   with the log {logged:5.1f} us",
                flush=True,
            )


def measure_memory(backend):
    """It reads the card's free memory, so nothing else may be using the card."""
    import torch
    import triton.testing
    from common import on

    def report(moment):
        torch.cuda.synchronize()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        besides = untouched - torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()
        tensors = torch.cuda.memory_allocated() - own
        print(
            f"{moment:28} device {(besides + tensors) / 1e6:6.1f} MB   host {resident / 1e6:7.1f} MB",
            flush=True,
        )

    calls = cases("cuda")
    own = torch.cuda.memory_allocated()
    untouched = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    # An autotuner's timing loads kernels of torch's own, whichever compiler it tunes.
    triton.testing.do_bench(lambda: None, warmup=1, rep=1)
    report("do_bench, left out below")
    untouched = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    with on(backend):
        for name, call in calls.items():
            call()
            report(name)
        for done, count in ((MILLION // 10, MILLION // 10), (MILLION, MILLION * 9 // 10)):
            for call in itertools.islice(itertools.cycle(calls.values()), count):
                call()
            report(f"{done:,} launches")


def time_summary():
    """From 50 kernels in 8 processes, with a new grid on each line."""
    line = SAMPLE.read_text().splitlines()[0]
    head = line[: line.index(',"pid"')]
    heads = [head.replace("add_one", f"kernel_{i}") for i in range(50)]
    with tempfile.NamedTemporaryFile("w") as log:
        for i in range(MILLION):
            log.write(f'{heads[i % 50]},"pid":{i // 50 % 8},"capture":false,"grid":[{i + 1},1,1]}}\n')
        log.flush()
        start = time.perf_counter()
        command = [sys.executable, "-m", "tilewright", "record", "--log", log.name]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert f"Launches: {MILLION:,}" in printed, printed
    print(
        f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["time", "memory", "summary"])
    parser.add_argument("backend", nargs="?", default="native")
    arguments = parser.parse_args()
    if arguments.what == "summary":
        time_summary()
    else:
        (time_launches if arguments.what == "time" else measure_memory)(arguments.backend)
