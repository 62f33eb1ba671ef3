"""Runs the C++ passes on the fuzzer's kernels, under AddressSanitizer and UndefinedBehaviorSanitizer.

`make test-sanitized` builds PROGRAM, as build/sanitized/run_passes.
"""

import argparse
import concurrent.futures
import os
import re
import subprocess
import sys
from pathlib import Path

from tilewright._fuzz.choices import Choices
from tilewright._fuzz.compilation import Compilation
from tilewright._fuzz.executors import Failure, Outcome
from tilewright._fuzz.generate import generate
from tilewright._fuzz.shrink import shrink


class Sanitized:
    """Stands in for the fuzzer's worker."""

    def __init__(self, program):
        self.program = program.absolute()

    def report(self, case):
        """Empty if the passes are sound."""
        options = [f"{name}={int(value)}" for name, value in case.options.items()]
        ended = subprocess.run(
            [self.program, *options], input=Compilation(case).ttir, capture_output=True, text=True
        )
        return f"{ended.stderr}exit status {ended.returncode}" if ended.returncode else ""

    def run(self, case, _executors=()):
        if not (report := self.report(case)):
            return Outcome()
        summary = re.search("SUMMARY: (.*)", report)
        return Outcome(failures=[Failure("passes", "sanitizer", summary[1] if summary else report)])


def check(program, seed, seconds):
    """Whether that kernel fails. If so, it is shrunk and printed with its report."""
    sanitized = Sanitized(program)
    for failure in sanitized.run(generate(Choices(seed)).case).failures:
        case, _ = shrink(seed, False, failure, sanitized, seconds)
        print(f"seed {seed}: {case.options}\n{case.source}\n{sanitized.report(case)}\n", flush=True)
        return True
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the first kernel")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure")
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.count)
    with concurrent.futures.ProcessPoolExecutor(given.jobs) as pool:
        checks = [pool.submit(check, given.program, seed, given.shrink) for seed in seeds]
        failed = sum(each.result() for each in checks)
    print(f"{given.count} kernels under the sanitizers, of which {failed} failed")
    sys.exit(failed > 0)
