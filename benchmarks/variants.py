"""What new shapes cost a running program, for the plain product with blocks of 64, 64 and 32.

python variants.py count [--shapes N] [--seed S]   how many variants random shapes compile, beside stock's
python variants.py stall                           the longest launch after a warm-up at one shape

Both start with an empty cache.
"""

import argparse
import random
import tempfile
import time

import common
import torch
import triton

from tilewright._bench.suites.first_drafts import product_kernel

MOST = 8192
BLOCKS = dict(BM=64, BN=64, BK=32)


def launcher(device: str, blocks: dict[str, int] = BLOCKS):
    a, b, c = (torch.zeros(MOST * MOST, dtype=torch.bfloat16, device=device) for _ in range(3))

    def launch(m: int, n: int, k: int) -> float:
        """Gives the host's seconds."""
        start = time.perf_counter()
        product_kernel[triton.cdiv(m, blocks["BM"]), triton.cdiv(n, blocks["BN"])](a, b, c, m, n, k, **blocks)
        return time.perf_counter() - start

    return launch


def count(shapes: int, seed: int, device: str = "cuda") -> None:
    """Stock Triton compiles once for each of our first variants."""
    compiled, draw, launch = [], random.Random(seed), launcher(device)
    triton.knobs.compilation.listener = lambda metadata, **_: compiled.append(metadata["tw_denied"])
    for _ in range(shapes):
        launch(*(draw.randint(1, MOST) for _ in range(3)))
    print(f"{shapes} shapes, seed {seed}: {len(compiled)} variants; stock has {compiled.count('')}")


def stall(device: str = "cuda") -> None:
    """Each shape fails a guard, or selects other tiles, and keeps Triton's specialization."""
    launch = launcher(device)
    print(f"warm-up: {launch(4104, 4104, 4104) * 1e3:.0f} ms")
    time.sleep(5)
    shapes = [(4104, 4104, 4101), (4104, 4099, 4104), (264, 4104, 4104), (40, 520, 1000)]
    seconds, end = [], time.perf_counter() + 8
    while time.perf_counter() < end:
        seconds += [launch(*shape) for shape in shapes]
        time.sleep(0.005)
    print(f"{len(seconds)} launches of new shapes: the longest took {max(seconds) * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("count", "stall"))
    parser.add_argument("--shapes", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir, common.on("native"):
        count(args.shapes, args.seed) if args.what == "count" else stall()
    print(common.card())


if __name__ == "__main__":
    main()
