"""Checks and times whole training steps on each backend, and shows which kernels gain and lose.

    python training.py [--backends triton,native] [--only REGEX] [--quick] [--json FILE]   on a GPU

Each step runs on each backend in a process of its own. They compile side by side, and then take turns at
being timed. A time is the whole step's: both passes and the update, host included.
"""

import argparse
import fcntl
import os
import re
import statistics
import sys

from libraries import Trial, checked

STEPS = ("flex_transformer", "gla_transformer")


class Step(Trial):
    script = "training_steps.py"
    tolerance = 5e-2  # On each gradient, after four layers in bfloat16.

    def ask(self, question):
        if "fault" not in self.result:
            print(question, file=self.process.stdin, flush=True)
            self._listen(30)


def take_turns(row, rounds):
    turns = {step: [] for step in row}
    for turn in range(rounds):
        for step in row[:: -1 if turn % 2 else 1]:
            step.ask("time")
            turns[step].append(step.result.get("ms"))
    for step in row:
        step.ask("profile")
        if "fault" not in step.result:
            step.result |= dict(ms=statistics.median(turns[step]), turns=turns[step])
        if step.result.get("objection"):
            step.result["fault"] = step.result["objection"]
            print(f"{step.name} on {step.backend} does not count: {step.result['fault']}")


def print_kernels(row):
    """The greatest loss first, from the first backend to the last."""
    tables = [step.result["kernel_ms"] for step in row]
    names = sorted(set().union(*tables), key=lambda name: tables[0].get(name, 0) - tables[-1].get(name, 0))
    print(f"  {'milliseconds a step':80}" + "".join(f"{step.backend:>10}" for step in row))
    for name in names:
        if max(table.get(name, 0) for table in tables) >= 0.01:
            print(f"  {name:80.80}" + "".join(f"{table.get(name, 0):10.3f}" for table in tables))
    print(f"  {'all kernels':80}" + "".join(f"{sum(table.values()):10.3f}" for table in tables))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backends", default="triton,native", type=lambda text: text.split(","))
    parser.add_argument("--only", default="", help="a regular expression for steps")
    parser.add_argument("--quick", action="store_true", help="cut the tuning spaces, alike on each backend")
    parser.add_argument("--check-only", action="store_true", help="no timing")
    parser.add_argument("--rounds", type=int, default=8, help="turns that each backend takes, of 5 steps")
    parser.add_argument("--limit", type=int, default=1800, help="seconds for a process to compile and check")
    parser.add_argument("--json", help="a file for the results")
    args = parser.parse_args()
    os.environ.setdefault("TUNING_LOCK", os.path.abspath(__file__))  # Any file will do.
    size = "quick" if args.quick else "full"
    rows = {
        name: [Step(name, backend, size=size) for backend in args.backends]
        for name in filter(re.compile(args.only).search, STEPS)
    }
    if not rows:
        parser.error(f"no step matches {args.only!r}")
    with checked(rows, len(rows) * len(args.backends), args.limit, args.json, tuning=size) as steps:
        for name, row in () if args.check_only else rows.items():
            with open(os.environ["TUNING_LOCK"]) as lock:  # Another run of this script may be tuning.
                fcntl.flock(lock, fcntl.LOCK_EX)
                take_turns(row, args.rounds)
            print(name, *(f"{step.backend}: {step.cell()}" for step in row), sep="   ", flush=True)
            if not any("fault" in step.result for step in row):
                print_kernels(row)
                print(f"  speed-up: {row[0].result['ms'] / row[-1].result['ms']:.3f}", flush=True)
    return int(any("fault" in step.result or step.result["objection"] for step in steps))


if __name__ == "__main__":
    sys.exit(main())
