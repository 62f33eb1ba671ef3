"""Times the plain 4096³ product with each block shape from 16 to 128, on native and on stock Triton.

python block_shapes.py --json FILE --svg CHART
python block_shapes.py --show FILE --svg CHART     draws saved figures, with no GPU
"""

import argparse
import functools
import itertools
import json
from pathlib import Path

import common
import torch

from tilewright._bench import timing
from tilewright._bench.suites.first_drafts import product
from tilewright._reports.model import Lines, Series
from tilewright._reports.plots import save_svg

SHAPES = list(itertools.product((16, 32, 64, 128), repeat=3))
BACKENDS = {"native": "Tilewright", "triton": "Stock Triton"}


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
    for option in ("--json", "--show", "--svg"):
        parser.add_argument(option)
    args = parser.parse_args()
    if args.show:
        results = json.loads(Path(args.show).read_text())
    else:
        results = measure()
        common.save(args.json, **results)
        results["card"] = common.card()

    speeds = {name: [results["vendor_ms"] / ms for ms in times] for name, times in results["ms"].items()}
    for name, values in speeds.items():
        worst, best = min(values), max(values)
        print(f"{name}: {worst:.2f} to {best:.2f} of cuBLAS; the worst is {worst / best:.2f} of the best")
    if args.svg:
        order = sorted(range(len(SHAPES)), key=speeds["triton"].__getitem__)
        series = [Series(label, [speeds[name][i] for i in order]) for name, label in BACKENDS.items()]
        title = f"A 4096³ bf16 product with each block shape from 16 to 128 ({results['card']})"
        x_label = "Block shapes, from stock's slowest to its fastest"
        save_svg(
            args.svg, Lines(title, range(1, len(SHAPES) + 1), series, x_label, "Speed / cuBLAS", reference=1)
        )


if __name__ == "__main__":
    main()
