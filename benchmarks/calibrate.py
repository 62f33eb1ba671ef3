"""Fits the rates of src/target/rates.def to the microbenchmarks.

    python calibrate.py measure TIMES.json      on a Hopper GPU: every plan of every case, at each size
    python calibrate.py fit TIMES.json          anywhere: prints the rates, and how well they choose

The fit weighs the differences between a launch's plans most, and keeps each rate near its present value.
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from microbenchmarks import CASES, LAUNCHES, Case

import tilewright
from tilewright import _C
from tilewright._bench import timing

FORMAT = {"format": "calibration", "version": 1}
CYCLES_PER_US = 1900
CLOSE = 1.05
STIFFNESS = 0.4
"""What moving a rate by a factor of e costs, against missing one plan's time by as much."""
FIXED = {"instructions", "special_lanes", "bank_rows", "wgmma_share", "index_registers", "address_registers"}

_ALONE = dict(transform=False, epilogue=False)
PLANS: dict[str, dict[str, bool]] = {
    "producer": dict(specialize=True, **_ALONE),
    "all TMA": dict(specialize=True, tma=True, **_ALONE),
    "no producer": dict(specialize=False, wgmma=True),
    "mma.sync": dict(specialize=False, wgmma=False),
    "no TMA": dict(specialize=True, tma=False, **_ALONE),
    "transform": dict(specialize=True, transform=True, epilogue=False),
    "epilogue": dict(specialize=True, transform=False, epilogue=True),
}
AS_WRITTEN = dict(shape_classes=False, merge=False, split=False, jam=False, transpose=False)


@functools.cache
def _tensors(unpack: int) -> tuple[torch.Tensor, ...]:
    """Flat, and large enough for any launch."""
    size = 1 << 29
    a = torch.empty(size, dtype=torch.bfloat16, device="cuda").normal_(std=0.04)
    b = {0: a.flip(0), 8: a.view(torch.int8), 4: a.view(torch.int32)}[unpack]
    order = torch.arange(1 << 20, dtype=torch.int32, device="cuda") ^ 5
    return a, b, torch.rand(1 << 21, device="cuda"), order, torch.zeros_like(a)


def _launch(case: Case, plan: str, grid: tuple[int, int], steps: int, tensors: Sequence[Any]) -> Any:
    options = {
        f"tw_{name}": on for name, on in (PLANS[plan] | AS_WRITTEN).items() if hasattr(_C.NativeOptions, name)
    }
    width = grid[0] * case.constants.get("BN", 16)
    warmup = isinstance(tensors[0], torch.dtype)
    call = functools.partial(case.kernel.warmup, grid=grid) if warmup else case.kernel[grid]
    return call(*tensors, width, steps, **case.constants, num_warps=case.warps, **options)


def _warm_up(case: Case, plan: str, backend: str) -> Any:
    weights = {0: torch.bfloat16, 8: torch.int8, 4: torch.int32}[case.constants.get("UNPACK", 0)]
    dtypes = (torch.bfloat16, weights, torch.float32, torch.int32, torch.bfloat16)
    with tilewright.backend(backend):
        return _launch(case, plan, *LAUNCHES[0], dtypes)


def _compile(number: int, plan: str) -> str | None:
    """Fills the cache. Gives the source, if the case can have that plan."""
    try:
        kernel = _warm_up(CASES[number], plan, "native")
    except tilewright.UserError:
        return None
    # The search among the candidates that the options leave must have kept the first.
    is_other = any("predicted to be faster" in remark["text"] for remark in kernel.metadata.tw_remarks)
    return None if is_other else kernel.asm["cuda"]


def _time_case(case: Case, plans: list[str]) -> dict[str, Any]:
    tensors = _tensors(case.constants.get("UNPACK", 0))
    record: dict[str, Any] = {"name": case.name, "launches": [], "wrong": []}
    for grid, steps in LAUNCHES:
        calls = [functools.partial(_launch, case, plan, grid, steps, tensors) for plan in plans]
        results = []
        for call in calls:
            sample = tensors[-1][: 1 << 20].zero_()
            call()
            results.append(sample.float())
        for plan, result in zip(plans, results, strict=True):
            error = float((result - results[0]).norm() / results[0].norm())
            if not error < 1e-2:
                record["wrong"].append(f"{case.name}: '{plan}' differs from '{plans[0]}' by {error}")
        turns = timing.race([(contextlib.nullcontext, call) for call in calls], rounds=3, repeats=3)
        times = {plan: round(timing.median(each) * 1e3, 2) for plan, each in zip(plans, turns, strict=True)}
        shape = dict(programs=grid[0] * grid[1], trips=steps, hbm_bytes=case.hbm_bytes(grid, steps))
        record["launches"].append(shape | {"us": times})
    return record


def measure(path: Path) -> None:
    pairs = [(number, plan) for number in range(len(CASES)) for plan in PLANS]
    with multiprocessing.get_context("fork").Pool() as pool:
        sources = dict(zip(pairs, pool.starmap(_compile, pairs, chunksize=1), strict=True))
    cases = []
    with tilewright.backend("native"):
        for number, case in enumerate(CASES):
            distinct = {sources[number, plan]: plan for plan in PLANS if sources[number, plan]}
            cases.append(_time_case(case, list(distinct.values())))
            path.write_text(json.dumps(FORMAT | {"gpu": torch.cuda.get_device_name(), "cases": cases}))
    if wrong := [line for case in cases for line in case["wrong"]]:
        raise SystemExit("\n".join(wrong))


class Launch(NamedTuple):
    kernel: str
    plans: list[_C.PricedPlan]
    shape: tuple[float, float, float]
    us: np.ndarray


def launches_in(path: Path) -> list[Launch]:
    launches = []
    for case in json.loads(path.read_text())["cases"]:
        source = next(each for each in CASES if each.name == case["name"])
        ir, priced = _warm_up(source, "producer", "cpu").asm["tir"], {}
        for plan in case["launches"][0]["us"]:
            options = _C.NativeOptions()
            options.num_warps = source.warps
            for name, on in PLANS[plan].items():
                setattr(options, name, on)
            priced[plan] = _C.PricedPlan(ir, options)
        for each in case["launches"]:
            shape = each["programs"], each["trips"], each["hbm_bytes"]
            launches.append(
                Launch(case["name"], list(priced.values()), shape, np.array(list(each["us"].values())))
            )
    return launches


NAMES = [name for name in dir(_C.Rates) if not name.startswith("_") and name not in FIXED]


def rates_at(logs: np.ndarray) -> _C.Rates:
    """The present rates, each times the exponential of its entry."""
    rates = _C.Rates()
    for name, log in zip(NAMES, logs, strict=True):
        setattr(rates, name, getattr(rates, name) * np.exp(log))
    return rates


def predicted_us(launch: Launch, rates: _C.Rates) -> np.ndarray:
    return np.array([plan.cycles(rates, *launch.shape) for plan in launch.plans]) / CYCLES_PER_US


def _residuals(launches: list[Launch], logs: np.ndarray) -> np.ndarray:
    rates, parts = rates_at(logs), []
    for launch in launches:
        errors, weights = np.log(predicted_us(launch, rates) / launch.us), launch.us.min() / launch.us
        common = np.average(errors, weights=weights**2)
        parts += [weights * (errors - common), [common / 2]]
    return np.concatenate(parts)


def fit(launches: list[Launch], steps: int = 4) -> np.ndarray:
    """Gauss-Newton on the rates' logarithms, with large misses weighed down."""
    logs, unit, delta = np.zeros(len(NAMES)), np.eye(len(NAMES)), 0.08
    for _ in range(steps):
        misses = _residuals(launches, logs)
        slopes = np.stack([(_residuals(launches, logs + delta * axis) - misses) / delta for axis in unit], 1)
        weights = np.sqrt(np.minimum(1, 0.05 / np.maximum(np.abs(misses), 1e-9)))
        system = np.vstack([slopes * weights[:, None], STIFFNESS * unit])
        logs -= np.linalg.lstsq(system, np.concatenate([misses * weights, STIFFNESS * logs]))[0].clip(
            -0.4, 0.4
        )
    return logs


def describe(launches: list[Launch], rates: _C.Rates) -> str:
    regrets, errors = [], []
    for launch in launches:
        predicted = predicted_us(launch, rates)
        regrets.append(launch.us[predicted.argmin()] / launch.us.min())
        errors += list(np.abs(predicted / launch.us - 1))
    close = sum(regret < CLOSE for regret in regrets)
    return (
        f"{close} of {len(launches)} choices are within 5%, and the median error is {np.median(errors):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["measure", "fit"])
    parser.add_argument("times", type=Path)
    arguments = parser.parse_args()
    if arguments.step == "measure":
        return measure(arguments.times)
    launches = launches_in(arguments.times)
    rates = rates_at(fit(launches))
    print(*(f"TW_RATE({name}, {getattr(rates, name):.3g})" for name in NAMES), sep="\n")
    print("Before,", describe(launches, _C.Rates()))
    print("After,", describe(launches, rates))


if __name__ == "__main__":
    main()
