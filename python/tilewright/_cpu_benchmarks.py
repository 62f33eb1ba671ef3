"""A script's benchmarks and autotuners, where the CPU stands in: they would take hours, and tell nothing."""

import contextlib
import importlib.util
import math
import sys
from collections.abc import Iterator
from typing import Any, NoReturn
from unittest import mock

import triton.testing
from triton.runtime.autotuner import Autotuner

from tilewright._errors import UserError


def _skip(mark: Any, *_: object, **__: object) -> None:
    print(f"tilewright: skipped the benchmark {mark.fn.__name__}, which would time the CPU.", file=sys.stderr)


def _call_at_middle_size(mark: Any, *_: object, **keywords: object) -> None:
    print(f"tilewright: the benchmark {mark.fn.__name__} runs untimed, at its middle size.", file=sys.stderr)
    for shown in ("show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision"):
        keywords.pop(shown, None)
    for bench in mark.benchmarks if isinstance(mark.benchmarks, list | tuple) else [mark.benchmarks]:
        size = bench.x_vals[len(bench.x_vals) // 2]
        sizes = size if isinstance(size, list | tuple) else [size] * len(bench.x_names)
        for line in bench.line_vals:
            mark.fn(
                **dict(zip(bench.x_names, sizes, strict=True)),
                **{bench.line_arg: line},
                **bench.args,
                **keywords,
            )


def _refuse_profile(*_: object, **__: object) -> NoReturn:
    raise UserError("the script starts Proton, which profiles a GPU, and there is none here")


def _end_at_profile(*_: object, **__: object) -> NoReturn:
    print(
        "tilewright: Proton cannot profile the CPU, so only the launches before its start are explained.",
        file=sys.stderr,
    )
    sys.exit(0)


@contextlib.contextmanager
def shortened_benchmarks(launches_once: bool) -> Iterator[None]:
    """They are skipped, unless their launches are wanted."""
    with (
        mock.patch.object(triton.testing.Mark, "run", _call_at_middle_size if launches_once else _skip),
        mock.patch("triton.profiler.start", _end_at_profile if launches_once else _refuse_profile)
        if importlib.util.find_spec("triton.profiler")  # Some builds of Triton have no Proton.
        else contextlib.nullcontext(),
    ):
        yield


@contextlib.contextmanager
def first_working_configs() -> Iterator[None]:
    """An autotuner tries no config after one that works."""
    bench = Autotuner._bench
    settled: dict[Autotuner, object] = {}  # The arguments of each one's latest tuning that has found one.

    def bench_until_one_works(tuner: Autotuner, *args: object, **keywords: object) -> Any:
        if settled.get(tuner) is tuner.nargs:
            return [math.inf] * 3
        times = bench(tuner, *args, **keywords)
        if math.isfinite(times[0]):
            if not settled:
                print(
                    "tilewright: on the CPU, autotuners take their first config that works.", file=sys.stderr
                )
            settled[tuner] = tuner.nargs
        return times

    with mock.patch.object(Autotuner, "_bench", bench_until_one_works):
        yield
