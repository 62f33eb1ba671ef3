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

import run
import triton
from workload import on

from tilewright import _settings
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


def chosen_configs(case, which):
    """By number, with their kernels. `run.py` checks that they are right."""
    kernels = {}
    for number, config in enumerate(case.configs):
        with contextlib.suppress(triton.OutOfResources):
            kernels[number] = case.launch(**config)
    if which == "each":
        return kernels
    best = case.configs.index(run.fastest(case, "native", [case.configs[number] for number in kernels]))
    return {best: kernels[best]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument("--configs", default="best", choices=("best", "each"))
    parser.add_argument("--json", help="a file for the results, rewritten after each row")
    args = parser.parse_args()
    run.refuse_environment(parser)
    waiting, rows = [], {}

    def start_compiling(name, case):
        for number, kernel in chosen_configs(case, args.configs).items():
            candidates = Candidates(kernel.src, kernel.metadata, kernel.run, kernel.function)
            plans = [pool.submit(candidates.compile, plan) for plan in candidates.other_plans()]
            waiting.append((f"{name}/{number}", case, case.configs[number], plans))

    def launches(case):
        return [("native", config) for config in case.configs]

    cases = {name: run.CASES[name] for name in run.select(run.CASES, args.only)}
    with on("native"), concurrent.futures.ThreadPoolExecutor(_settings.compile_threads()) as pool:
        broken = run.for_each_case(cases, ["native"], False, launches, start_compiling)
        print(f"{'':44}{'plans':>6}{'first, us':>10}{'ratio':>8}")
        for name, case, config, plans in waiting:
            concurrent.futures.wait(plans)
            for kernel, choice in measured_choices(case, config).items():
                rows[f"{name} {kernel}"] = {"config": config, **choice}
                print(f"{name + ' ' + kernel:44}{describe(choice)}", flush=True)
            run.save(args.json, rows=rows)
    close = sum(ratio(row) >= CLOSE for row in rows.values())
    print(f"The first choice is within 3% of the best for {close} of {len(rows)} kernels. {run.card()}")
    return 1 if broken or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
