"""How good the planner's first choice is: TILEWRIGHT_TUNE_PLANS=1 on each case's best config.

    python plans.py [--only REGEX] [--json FILE]

A figure is the first choice's speed as a ratio to the best plan's. The plans that beat it by 1% follow.
"""

import argparse
import os
import sys
from unittest import mock

import run
from workload import on

from tilewright._provenance.log import observe
from tilewright._trials.choices import ChoiceFile

FIRST = "native"
CLOSE = 0.97


def measured_choices(case, config):
    """By kernel. Naming the backend loads the kernel anew, which is when the variable is read."""
    with (
        mock.patch.dict(os.environ, TILEWRIGHT_TUNE_PLANS="1"),
        mock.patch.object(ChoiceFile, "read", return_value=None),
        observe() as launches,
        on("native"),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for cases, or a group")
    parser.add_argument("--json", help="a file for the results, rewritten after each case")
    args = parser.parse_args()
    run.refuse_environment(parser)
    rows = {}

    def visit(name, case):
        working, _ = run.working_configs(case, name, "native")
        config = run.fastest(case, "native", working)
        choices = measured_choices(case, config)
        for kernel, choice in choices.items():
            title = name if len(choices) == 1 else f"{name}/{kernel}"
            rows[title] = {"config": config, **choice}
            print(f"{title:40}{describe(choice)}", flush=True)
        run.save(args.json, rows=rows)

    print(f"{'':40}{'plans':>6}{'first, us':>10}{'ratio':>8}")
    cases = {name: run.CASES[name] for name in run.select(run.CASES, args.only)}
    broken = run.for_each_case(
        cases, ["native"], False, lambda case: [("native", c) for c in case.configs], visit
    )
    close = sum(ratio(row) >= CLOSE for row in rows.values())
    print(f"The first choice is within 3% of the best for {close} of {len(rows)} kernels. {run.card()}")
    return 1 if broken or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
