"""Checks the advice of `tilewright explain`.

For each slow kernel of remedies.py, the first advice must be its known remedy. On a GPU, following it must
gain within a factor of 1.5 of the prediction. The yardstick's best configs are then listed with their
predicted times and any advice, which should be none.
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common
import torch
from remedies import REMEDIES, Launch

import tilewright
from tilewright._bench import timing
from tilewright._bench.suites import yardstick
from tilewright._bench.workload import allow_scratch
from tilewright._explain.launches import Request, Watcher

TOLERANCE = 1.5
BEST_CONFIGS = Path(__file__).with_name("results") / "yardstick.json"

Row = dict[str, Any]


def verdict_on(make: Callable[[], Launch]) -> Row:
    """That on its costliest kernel, with the time of them all. Nothing runs."""
    watcher = Watcher(Request({}, launches=False))
    with tilewright.backend("cpu"), watcher.watching():
        allow_scratch("cpu")
        launch = make()
        watcher.variants.clear()
        launch()
    verdicts = [variant.verdict for variant in watcher.variants if variant.verdict]
    return {
        "predicted_us": sum(variant.microseconds for variant in watcher.variants),
        "bound": max(verdicts, key=lambda verdict: verdict["microseconds"])["bound"],
        "advice": [
            {key: each[key] for key in ("kind", "gain", "text")} for v in verdicts for each in v["advice"]
        ],
    }


def judge_remedy(name: str) -> Row:
    row = verdict_on(lambda: REMEDIES[name].make("cpu", 0))
    first = row["advice"][0] if row["advice"] else {"kind": None, "text": ""}
    factor = re.search(r"(\d+) times as many", first["text"])
    return row | {"is_first": first["kind"] == REMEDIES[name].kind, "factor": int(factor[1]) if factor else 1}


def judge_best_config(name: str, config: Row) -> Row:
    # Uninitialized memory stands for random numbers, which no verdict reads.
    torch.randn = lambda *shape, **options: torch.empty(*shape, **options)
    return verdict_on(
        lambda: functools.partial(yardstick.CASES[name].workload(False, "cpu").launch, **config)
    )


def compile_remedy(name: str) -> Row:
    """Judges it, and leaves both forms in Triton's cache for the process that times them."""
    row = judge_remedy(name)
    with tilewright.backend("native"):
        for fixed in (0, row["factor"]):
            REMEDIES[name].make("cuda", fixed)()
    torch.cuda.synchronize()
    return row


def time_remedy(name: str, factor: int) -> Row:
    with tilewright.backend("native"):
        launches = [REMEDIES[name].make("cuda", fixed) for fixed in (0, factor)]
        for launch in launches:
            launch()
        turns = timing.race([(contextlib.nullcontext, launch) for launch in launches], 3, 3)
    return {"before_us": 1e3 * timing.median(turns[0]), "after_us": 1e3 * timing.median(turns[1])}


def report_remedy(name: str, row: Row) -> bool:
    """Prints it, and gives whether it passes."""
    predicted = row["advice"][0]["gain"] if row["advice"] else 1.0
    passes, measured = row["is_first"], ""
    if "before_us" in row:
        gain = row["before_us"] / row["after_us"]
        passes &= gain > 1 and 1 / TOLERANCE <= gain / predicted <= TOLERANCE
        measured = f"; measured {row['before_us']:7.0f} us, {gain:5.2f}x"
    kinds = ", ".join(each["kind"] for each in row["advice"]) or "no advice"
    outcome = f"{'ok  ' if passes else 'MISS'} {kinds} ({row['bound']})"
    print(f"{name:22} {row['predicted_us']:7.0f} us, {predicted:5.2f}x{measured}  {outcome}")
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--json", metavar="FILE")
    arguments = parser.parse_args()
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # The other check starts CUDA, and then no fork could.
    has_gpu = torch.cuda.is_available()
    timed = json.loads(BEST_CONFIGS.read_text())["cases"]
    slow, tuned = ([name for name in names if re.search(arguments.only, name)] for names in (REMEDIES, timed))

    torch.set_num_threads(1)
    # A process for each case, since a watcher sees only the kernels that are loaded under it.
    with multiprocessing.get_context("fork").Pool(arguments.jobs, maxtasksperchild=1) as pool:
        remedies = pool.map_async(compile_remedy if has_gpu else judge_remedy, slow, 1)
        bests = pool.starmap(
            judge_best_config, [(name, timed[name]["config"]["native"]) for name in tuned], 1
        )
        rows = {
            "remedies": dict(zip(slow, remedies.get(), strict=True)),
            "best_configs": dict(zip(tuned, bests, strict=True)),
        }

    missed = []
    for name, row in rows["remedies"].items():
        row |= time_remedy(name, row["factor"]) if has_gpu else {}
        missed += [] if report_remedy(name, row) else [name]
    print(f"\nThe yardstick's best configs, beside their times in {BEST_CONFIGS.name}:")
    for name, row in rows["best_configs"].items():
        row["recorded_us"] = 1e3 * timed[name]["ms"]["native"]
        print(f"{name:22} {row['predicted_us']:7.0f} us, and {row['recorded_us']:7.0f} us ({row['bound']})")
        for each in row["advice"]:
            print(f"    {each['gain']:.2f}x: {each['text']}")
    common.save(arguments.json, failed=missed, **rows)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
