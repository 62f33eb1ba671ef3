"""Check the compiler on random kernels, and shrink each failure to a small test."""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._cli import output
from tilewright._errors import UserError

if TYPE_CHECKING:
    from tilewright._fuzz.campaign import Campaign
    from tilewright._fuzz.executors import Failure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the first kernel (default: 0)")
    add("--count", type=int, default=100, help="how many kernels (default: 100)")
    add("--seconds", type=float, help="stop after this long")
    add(
        "--on",
        default="cpu,passes,tileir,sim",
        metavar="EXECUTORS",
        help="some of cpu, passes, tileir and sim (the default), native and stock",
    )
    add("--sim-every", type=int, default=1, metavar="N", help="simulate only every Nth kernel")
    add(
        "--heaviest", type=int, default=math.inf, metavar="N", help="skip kernels with more elements a thread"
    )
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes (default: one a core)")
    add("--shrink", type=float, default=120, metavar="SECONDS", help="for each failure (default: 120)")
    add("--out", default="fuzz-failures", metavar="FOLDER", help="for the tests (default: fuzz-failures)")
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright._fuzz.campaign import Campaign

    for name in ("count", "seconds", "sim_every", "heaviest", "jobs"):
        if getattr(arguments, name) is not None and not getattr(arguments, name) > 0:
            raise UserError(f"--{name.replace('_', '-')} must be positive, not {getattr(arguments, name)}")
    campaign = Campaign(_executors(arguments.on), arguments.sim_every, arguments.heaviest, _report)
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    campaign.run(seeds, arguments.jobs, arguments.seconds)
    tests = _write_tests(campaign, Path(arguments.out), arguments.shrink)
    if arguments.json:
        output.print_json({**campaign.summary(), "tests": tests})
    else:
        _print(campaign, tests)
    return output.FAILED if tests else output.SUCCESS


def _executors(listed: str) -> list[str]:
    from tilewright._fuzz.executors import ON_GPU, ON_HOST

    names, known = listed.split(","), (*ON_HOST, *ON_GPU)
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"--on takes some of {', '.join(known)}, and not {unknown[0]!r}")
    if any(name in ON_GPU for name in names):
        import torch

        if not (torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)):
            raise UserError("--on native and --on stock need a Hopper GPU")
    return [name for name in known if name in names]


def _report(seed: int, failure: "Failure") -> None:
    print(f"seed {seed}: {failure.executor}, {failure.kind}: {failure.message[:500]}", file=sys.stderr)


def _write_tests(campaign: "Campaign", folder: Path, seconds: float) -> list[str]:
    """One for each kernel that Tilewright got wrong."""
    from tilewright._fuzz.shrink import as_test, shrink
    from tilewright._fuzz.worker import Worker

    first = {seed: failure for seed, failure in campaign.failures[::-1] if failure.executor != "stock"}
    files, worker = [], Worker()
    for seed, failure in sorted(first.items()):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot make the folder {folder}: {error.strerror}") from None
        files.append(str(folder / f"test_seed_{seed}.py"))
        output.write(as_test(*shrink(seed, campaign.crowded, failure, worker, seconds)), files[-1])
    worker.close()
    return files


def _print(campaign: "Campaign", tests: list[str]) -> None:
    print(f"{campaign.kernels} kernels, of which {len(tests)} failed")
    if campaign.too_heavy or campaign.unfinished:
        print(
            f"{campaign.too_heavy} more were too heavy, and {len(campaign.unfinished)} did not finish in time"
        )
    for title, counts in (
        ("Ran on", campaign.ran),
        ("Reached", campaign.reached),
        ("Refused", campaign.refused),
    ):
        if counts:
            print(f"\n{title}")
        for name, count in counts.most_common():
            print(f"  {count:7} {count / campaign.kernels:5.0%}  {name}")
    if stock := sum(failure.executor == "stock" for _, failure in campaign.failures):
        print(f"\nStock Triton failed on {stock}, which does not count")
    if tests:
        print("\nTests", *tests, sep="\n  ")
