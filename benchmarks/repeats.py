"""Checks that launches of `native` give the same bits each time, while a second stream competes for the card.

    python repeats.py [--only REGEX] [--small] [--configs N] [--repeats 1000]

A race between roles seldom shows in one launch on an idle card. The first launch must also be right.
"""

import argparse
import random
import sys

import common
import torch

import tilewright
from tilewright._bench import runner
from tilewright._bench.entrant import Entrant
from tilewright._bench.suites import select
from tilewright._bench.suites.yardstick import CASES
from tilewright._bench.workload import randn


class Competitor:
    """Work of varying length on a stream of its own: products take whole SMs, and copies take bandwidth."""

    def __init__(self):
        self._stream = torch.cuda.Stream()
        self._draw = random.Random(0)
        self._factor, self._sink = randn("cuda", 4096, 4096), randn("cuda", 4096, 4096)

    def start(self):
        """Starts together with whatever the caller launches next."""
        rows = 128 * self._draw.randint(1, 32)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            if self._draw.random() < 0.5:
                self._sink[:rows].copy_(self._factor[:rows])
            torch.mm(self._factor[:rows], self._factor, out=self._sink[:rows])


def bits(tensor):
    return tensor.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])


def differing_launches(case, config, repeats, competitor):
    """How many launches differ from the one whose results are in the outputs now."""
    first = [bits(output).clone() for output in case.outputs]
    count = torch.zeros((), dtype=torch.int32, device="cuda")
    for _ in range(repeats):
        for output in case.outputs:
            output.fill_(float("nan"))
        competitor.start()
        case.launch(**config)
        count += torch.stack([(bits(a) != b).any() for a, b in zip(case.outputs, first, strict=True)]).any()
    torch.cuda.synchronize()
    return count.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument("--small", action="store_true", help="small sizes")
    parser.add_argument("--configs", type=int, help="only so many of each case's configs")
    parser.add_argument("--repeats", type=int, default=1000)
    args = parser.parse_args()
    cases = {name: CASES[name] for name in select(CASES, args.only)}
    failed = set()

    def launches(case):
        return [("native", config) for config in case.configs[: args.configs]]

    def visit(name, case):
        competitor, repeated = Competitor(), 0
        for backend, config in launches(case):
            entrant = Entrant(backend, case, config)
            entrant.qualify()
            if entrant.fault:
                print(f"{name:24}{entrant.fault} {config}", flush=True)
                failed.update([] if entrant.fault.kind == "refused" else [name])
                continue
            with tilewright.backend(backend):
                roles = case.launch(**config).metadata.tw_schedule.startswith("producer")
                count = differing_launches(case, config, args.repeats, competitor)
            print(
                f"{name:24}{'roles' if roles else '':7}{count} of {args.repeats} differ {config}", flush=True
            )
            repeated += 1
            failed.update([name] if count else [])
        failed.update([] if repeated else [name])

    failed.update(common.for_each_case(cases, runner.Plan(["native"], small=args.small), launches, visit))
    print(f"{common.card()}: {len(cases) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
