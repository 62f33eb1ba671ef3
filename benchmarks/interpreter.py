"""Times the `cpu` backend against TRITON_INTERPRET=1 at the benchmarks' small sizes.

    python interpreter.py [--only REGEX]

Each gets a process of its own, and each case's first config. The times leave out the first launch, in which
`cpu` compiles. That launch is shown apart.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time


def patch_interpreter():
    """Triton 3.6's interpreter cannot use a run-time loop bound with recent NumPy (seen with 2.5)."""
    from triton.runtime import interpreter

    original = interpreter._patch_lang_tensor

    def patched(tensor, scope):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patched


def seconds_of(case):
    start = time.perf_counter()
    case.launch(**case.configs[0])
    return time.perf_counter() - start


def measure(pattern):
    """For each case, the seconds of its first launch and of its best later one."""
    import torch

    from tilewright._bench.suites import select
    from tilewright._bench.suites.yardstick import CASES

    if os.environ.get("TRITON_INTERPRET"):
        patch_interpreter()
    times = {}
    for name in select(CASES, pattern):
        _, make, _, small = CASES[name]
        torch.manual_seed(0)
        try:
            case = make(*small, "cpu")
            times[name] = seconds_of(case), min(seconds_of(case) for _ in range(3))
        except Exception as error:
            print(f"{name}: {error!r:.200}", file=sys.stderr)
    return times


def in_process(pattern, **variables):
    command = [sys.executable, __file__, "--only", pattern, "--measure"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.only)))
        return
    ours = in_process(args.only, TILEWRIGHT="cpu", TRITON_ALWAYS_COMPILE="1")
    theirs = in_process(args.only, TILEWRIGHT="0", TRITON_INTERPRET="1")
    ratios = {name: theirs[name][1] / ours[name][1] for name in ours if name in theirs}
    print(f"{'milliseconds':24}{'interpreter':>12}{'cpu':>10}{'ratio':>8}{'first launch':>15}")
    for name, ratio in ratios.items():
        first, later = (1e3 * seconds for seconds in ours[name])
        print(f"{name:24}{1e3 * theirs[name][1]:12.1f}{later:10.2f}{ratio:8.1f}{first:15.0f}")
    cores = len(os.sched_getaffinity(0))
    print(
        f"geomean of {len(ratios)} cases on {cores} cores: {statistics.geometric_mean(ratios.values()):.1f}"
    )


if __name__ == "__main__":
    main()
