"""How good the planner's first choice is: TILEWRIGHT_TUNE_PLANS=1 on each case's best config.

    python plans.py [--only REGEX] [--configs each] [--json FILE]

A row names a case, its config's number and the kernel. Its ratio is the first choice's speed over the best
plan's. The plans that beat it by 1% follow.
"""

import argparse
import concurrent.futures
import contextlib
import os
import sys
from unittest import mock

import common
import torch
import triton

import tilewright
from tilewright import _settings
from tilewright._bench import runner
from tilewright._bench.entrant import Entrant
from tilewright._bench.suites import select
from tilewright._bench.suites.yardstick import CASES
from tilewright._bench.workload import allow_scratch
from tilewright._provenance.log import observe
from tilewright._trials.candidates import Candidates
from tilewright._trials.choices import ChoiceFile

FIRST = "native"
CLOSE = 0.97


def measured_choices(case, config):
    """By kernel. Naming the backend loads the kernel anew, which is when the variable is read."""
    with (
        mock.patch.dict(os.environ, TILEWRIGHT_TUNE_PLANS="1"),
        mock.patch.object(ChoiceFile, "read", return_value=None),
        observe() as launches,
    ):
        case.launch(**config, tw_backend="native")
    chosen = [each for each in launches if each.choice and each.choice["source"] == "measured"]
    return {each.kernel: each.choice for each in chosen}


def ratio(choice):
    return min(choice["microseconds"].values()) / choice["microseconds"][FIRST]


def describe(choice):
    times = choice["microseconds"]
    better = [name for name in sorted(times, key=times.get) if times[name] < 0.99 * times[FIRST]]
    gains = ", ".join(
        f"{name.removeprefix(FIRST).strip()} {times[FIRST] / times[name]:.2f}x" for name in better
    )
    return f"{len(times):6}{times[FIRST]:10.1f}{ratio(choice):8.3f}  {gains}".rstrip()


def load(case, config):
    """None if it does not fit. `tilewright bench` checks that the others are right."""
    with contextlib.suppress(triton.OutOfResources):
        return case.launch(**config)


def prepare(names, which, pool):
    """Gives each case and config's number. All is compiled by then, since compiling would disturb timing."""
    cases = {name: CASES[name].workload(False, "cuda") for name in names}
    loading = {
        name: [pool.submit(load, case, config) for config in case.configs] for name, case in cases.items()
    }
    kernels = {name: [future.result() for future in futures] for name, futures in loading.items()}
    chosen = []
    for name, case in cases.items():
        configs = [config for config, kernel in zip(case.configs, kernels[name], strict=True) if kernel]
        if which == "best":
            configs = [
                runner.fastest([Entrant(FIRST, case, each) for each in configs], runner.Plan([FIRST])).config
            ]
        chosen += [(name, case, case.configs.index(config)) for config in configs]
    compiling = []
    for name, _, number in chosen:
        kernel = kernels[name][number]
        candidates = Candidates(kernel.src, kernel.metadata, kernel.run, kernel.function)
        compiling += [pool.submit(candidates.compile, plan) for plan in candidates.other_plans()]
    concurrent.futures.wait(compiling)
    return chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument("--configs", default="best", choices=("best", "each"))
    parser.add_argument("--json", help="a file for the results, rewritten after each row")
    args = parser.parse_args()
    rows = {}
    torch.manual_seed(0)
    allow_scratch("cuda")
    print(f"{'':44}{'plans':>6}{'first, us':>10}{'ratio':>8}", flush=True)
    with (
        tilewright.backend(FIRST),
        concurrent.futures.ThreadPoolExecutor(_settings.compile_threads()) as pool,
    ):
        for name, case, number in prepare(select(CASES, args.only), args.configs, pool):
            for kernel, choice in measured_choices(case, case.configs[number]).items():
                title = f"{name}/{number} {kernel}"
                rows[title] = {"config": case.configs[number], **choice}
                print(f"{title:44}{describe(choice)}", flush=True)
            common.save(args.json, rows=rows)
    close = sum(ratio(row) >= CLOSE for row in rows.values())
    print(f"The first choice is within 3% of the best for {close} of {len(rows)} kernels. {common.card()}")
    return 0 if rows else 1


if __name__ == "__main__":
    sys.exit(main())
