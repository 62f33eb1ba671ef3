"""Words a comparison of two runs."""

from typing import Any

from tilewright._compare.runs import total_of
from tilewright._explain.wording import duration
from tilewright._reports import Cell, Column, Report, Section, Table

_MOST_ROWS = 30
_SLOWER = 0.95


def _speed_up(times: dict[str, Any]) -> float | None:
    before, after = times["stock_microseconds"], times["microseconds"]
    return before / after if before and after else None


def report_of(result: dict[str, Any]) -> Report:
    total, triton = result["total"], result["triton"]

    def row(title: str, times: dict[str, Any]) -> list[Cell]:
        before, after = times["stock_microseconds"], times["microseconds"]
        share = before / total["stock_microseconds"]
        return [title, times["stock_launches"], before / 1e3, share, after / 1e3, _speed_up(times)]

    kernels = [kernel for kernel in result["kernels"] if kernel["is_triton"]]
    others = [kernel for kernel in result["kernels"] if not kernel["is_triton"]]
    rows = [row(kernel["title"], kernel) for kernel in kernels[:_MOST_ROWS]]
    slower = [i for i, kernel in enumerate(kernels[:_MOST_ROWS]) if (_speed_up(kernel) or 1) < _SLOWER]
    if rest := kernels[_MOST_ROWS:]:
        rows.append(row(f"{len(rest)} more Triton kernels", total_of(rest)))
    if others:
        rows.append(row("Not Triton's: libraries and copies", total_of(others)))
    rows.append(row("Total", total))
    columns = [
        Column("Kernel"),
        Column("Launches"),
        Column("Stock ms", ".3f"),
        Column("Share", ".1%"),
        Column("Tilewright ms", ".3f"),
        Column("Speed-up", ".2f"),
    ]

    warnings = []
    if uneven := [kernel["title"] for kernel in kernels if kernel["launches"] != kernel["stock_launches"]]:
        warnings.append(
            f"Launched a different number of times, and so scaled to stock's: {', '.join(uneven)}"
        )
    conclusion = ["It launched no Triton kernel."]
    if gain := _speed_up(triton):
        conclusion = [
            f"Triton's kernels are {triton['stock_microseconds'] / total['stock_microseconds']:.0%} of the "
            f"GPU's time on stock, and run {gain:.2f} times as fast on Tilewright.",
            f"The GPU works for {duration(total['stock_microseconds'])} on stock and "
            f"{duration(total['microseconds'])} on Tilewright: a speed-up of {_speed_up(total):.2f}.",
        ]
    section = Section("Time on the GPU, without autotuning", [Table(columns, rows, slower)])
    return Report(" ".join(result["command"]), [section], warnings=warnings, conclusion=conclusion)
