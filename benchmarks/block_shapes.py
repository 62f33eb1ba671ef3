"""Times the plain 4096³ product with each block shape from 16 to 128, on native and on stock Triton.

python block_shapes.py --json results/block_shapes.json     then figures.py draws it
"""

import argparse
import functools
import itertools

import common
import torch

from tilewright._bench import timing
from tilewright._bench.suites.first_drafts import product

SHAPES = list(itertools.product((16, 32, 64, 128), repeat=3))
BACKENDS = ("native", "triton")


def measure(rounds: int = 3) -> dict[str, object]:
    """Milliseconds of cuBLAS, and of each backend for each shape. A wrong result is an error."""
    workload = product({}, torch.bfloat16, (4096, 4096, 4096), "cuda")
    contestants = [(functools.partial(common.on, "triton"), workload.vendor)]
    workload.vendor()
    for backend, shape in itertools.product(BACKENDS, SHAPES):
        config = dict(zip(("BM", "BN", "BK"), shape, strict=True))
        with common.on(backend):
            if not (error := workload.error(config, backend)) < workload.tolerance:
                raise SystemExit(f"{backend} is wrong by {error} with {config}")
        contestants.append(
            (functools.partial(common.on, backend), functools.partial(workload.launch, **config))
        )
    vendor, *times = map(timing.median, timing.race(contestants, rounds, repeats=3))
    by_backend = {name: times[i * len(SHAPES) :][: len(SHAPES)] for i, name in enumerate(BACKENDS)}
    return dict(shapes=SHAPES, vendor_ms=vendor, ms=by_backend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json")
    args = parser.parse_args()
    results = measure()
    common.save(args.json, **results)

    speeds = {name: [results["vendor_ms"] / ms for ms in times] for name, times in results["ms"].items()}
    for name, values in speeds.items():
        worst, best = min(values), max(values)
        print(f"{name}: {worst:.2f} to {best:.2f} of cuBLAS; the worst is {worst / best:.2f} of the best")


if __name__ == "__main__":
    main()
