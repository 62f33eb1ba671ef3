"""Run a plain Triton matmul and show what the compiler did: on a Hopper GPU, or else in the simulator."""

import argparse
import linecache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright._cli import output

if TYPE_CHECKING:
    from rich.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console

    console = Console(highlight=False, quiet=arguments.json)
    with console.status("Compiling and running a matrix product"):
        from tilewright._cli import demo_runs

        result = demo_runs.race_on_gpu() if demo_runs.has_hopper() else demo_runs.run_in_simulator()
    if arguments.json:
        output.print_json(result)
    else:
        _show(console, result)
    return output.SUCCESS if result["correct"] else output.FAILED


def _show(console: "Console", result: dict[str, Any]) -> None:
    shape = " x ".join(map(str, result["shape"]))
    tile = " x ".join(str(result["config"][side]) for side in ("BM", "BN", "BK"))
    console.print(f"[bold]A plain Triton matmul[/bold]: {shape} in bf16, in tiles of {tile}")

    console.rule("What each line became", align="left")
    _show_remarks(console, result["remarks"])

    console.rule("Schedule", align="left")
    console.print(result["schedule"].rstrip(), markup=False)

    console.rule(f"The {result['target']} cubin", align="left")
    console.print(
        f"{result['threads']} threads, {result['registers']} registers a thread at entry, "
        f"{result['spill_bytes']} bytes spilled, {result['shared_bytes'] / 1024:.0f} KiB of shared memory"
    )
    for remark in result["ptxas_remarks"]:
        console.print(f"ptxas: {remark}", style="yellow", markup=False)

    console.rule(f"Result, on {result['device']}", align="left")
    verdict = "[green]Correct[/green]" if result["correct"] else "[bold red]WRONG[/bold red]"
    error = "not a number" if result["error"] is None else f"{result['error']:.1e}"
    console.print(f"{verdict}: the worst row's relative error against a float32 product is {error}")
    if result["race"]:
        _show_race(console, result["race"])
    else:
        console.print("With a Hopper GPU, this command races the kernel against stock Triton and cuBLAS.")
    console.print("\nTo run your own kernels: [bold]TILEWRIGHT=1 python your_script.py[/bold]")


def _show_remarks(console: "Console", remarks: list[dict[str, Any]]) -> None:
    from rich.padding import Padding
    from rich.text import Text

    previous = None
    for remark in sorted(remarks, key=lambda remark: (remark["file"], remark["line"])):
        file, line = place = remark["file"], remark["line"]
        if place != previous and line > 0:
            code = linecache.getline(file, line).strip()
            console.print(Text.assemble((f"{Path(file).name}:{line}  ", "dim"), (code, "bold")))
        previous = place
        style = "yellow" if remark["declined"] else "green"
        console.print(
            Padding(
                Text.assemble((f"{remark['topic']}: ", style), remark["text"]), (0, 0, 0, 4), expand=False
            )
        )


def _show_race(console: "Console", race: dict[str, dict[str, float]]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    table.add_column("")
    for heading in ("ms", "TFLOP/s", "of cuBLAS"):
        table.add_column(heading, justify="right")
    for who, run in race.items():
        ratio = race["cuBLAS"]["ms"] / run["ms"]
        table.add_row(who, f"{run['ms']:.3f}", f"{run['tflops']:.0f}", f"{ratio:.2f}")
    console.print(table)
