"""Shows an explanation in the terminal. Everything goes through `_text`, so nothing is read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tilewright._explain import wording
from tilewright._explain.wording import Data

# Two shades for each kind, so that neighbouring spans can be told apart without colour.
_SHADES = {"tensor": ("█▓", "green"), "arithmetic": ("▒░", "blue"), "special": ("▒░", "magenta")}
_MEMORY_BAR = 24


def show(kernels: Sequence[Data], in_full: int) -> None:
    """After the first `in_full` kernels, only those with advice or a refusal get more than their row."""
    console = Console(highlight=False)
    is_judged = any(kernel.get("verdict") for kernel in kernels)
    with console.capture() as capture:
        if len(kernels) > 1 and is_judged:
            console.print(_overview(kernels))
            console.print()
        for index, kernel in enumerate(kernels):
            if index < in_full or kernel["refusal"] or wording.advice(kernel):
                _show_kernel(console, kernel, index < in_full)
                console.print()
        if len(kernels) > in_full:
            console.print(_text("For all of another kernel's report, add --kernel NAME or --all.", "dim"))
        if is_judged:
            console.print(_text(wording.FORECAST, "dim"))
    # Tables pad their lines with spaces. And a terminal that is not UTF-8 must still get the text.
    text = "\n".join(line.rstrip(" ") for line in capture.get().rstrip().split("\n"))
    print(text.encode(console.encoding, errors="replace").decode(console.encoding))


def _text(text: str, style: str = "") -> Text:
    return Text(wording.printable(text), style)


def _section(console: Console, title: str, *parts: RenderableType) -> None:
    console.print()
    console.print(_text(title, "bold"))
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))


def _grid(rows: Iterable[Sequence[Text | str]], right: Sequence[int] = ()) -> Table:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(_text(cell) if isinstance(cell, str) else cell for cell in row))
    for index, column in enumerate(table.columns):
        column.justify, column.overflow = "right" if index in right else "left", "fold"
    return table


def _overview(kernels: Sequence[Data]) -> Table:
    def row(kernel: Data) -> list[str]:
        if not (verdict := kernel.get("verdict")):
            return [kernel["title"], str(kernel["launches"]), "", "", "not compiled", ""]
        total, share = wording.duration(kernel["total_microseconds"]), wording.share(kernel, kernels)
        gain = "".join(f"{advice['gain']:.1f}x" for advice in verdict["advice"][:1])
        return [kernel["title"], str(kernel["launches"]), total, share, wording.bound(verdict), gain]

    titles = ("Kernel", "Launches", "Predicted", "Share", "Bound by", "Best edit")
    return _grid([[_text(title, "bold") for title in titles], *map(row, kernels)], right=[1, 2, 3, 5])


def _show_verdict(console: Console, kernel: Data) -> None:
    for sentence in wording.verdict(kernel):
        console.print(_text(sentence, "bold"))
    rows = [
        (
            f"{rank}.",
            _text(f"{each['gain']:.1f}x", "bold yellow"),
            _text(wording.place(each), "dim"),
            each["text"],
        )
        for rank, each in enumerate(wording.advice(kernel), 1)
    ]
    if rows:
        _section(console, "What to change, and the predicted gain", _grid(rows, right=[1]))
    elif kernel.get("verdict"):
        console.print("No edit is predicted to gain.")
    if kernel.get("verdict"):
        console.print()


def _show_kernel(console: Console, kernel: Data, in_full: bool) -> None:
    console.rule(_text(kernel["title"], "bold"), align="left")
    _show_verdict(console, kernel)
    name = kernel["name"] if kernel["name"] != kernel["title"] else ""
    for line in filter(None, (name, wording.settings(kernel), wording.use(kernel))):
        console.print(_text(line))
    if kernel["refusal"]:
        console.print(_text(f"Not compiled by the native backend: {kernel['refusal']}", "red"))
    if kernel["refusal"] or not in_full:
        return
    console.print(_resources(kernel))
    for remark in kernel["ptxas_remarks"]:
        console.print(_text(f"ptxas: {remark}", "yellow"))

    _section(console, "What each line became", *_remarks(kernel))
    if failed := wording.guards(kernel, failed=True):
        _section(console, "Guards that failed, and so chose this variant", _guards(failed, "yellow"))
    if held := wording.guards(kernel, failed=False):
        _section(console, "Guards, checked at each launch", _guards(held, "green"))
    _section(console, "Roles", _roles(kernel), *map(_text, wording.rest_of_schedule(kernel)))
    for loop in kernel["loops"]:
        title = (
            f"Steady state of the loop at {wording.place(loop) or 'an unknown line'} (modelled, not measured)"
        )
        _section(console, title, _text(wording.loop_summary(loop)), *_timeline(loop, console.width - 2))
    if kernel["memory"]:
        _section(console, "Shared memory", _memory(kernel))


def _resources(kernel: Data) -> Text:
    spills = kernel["spill_bytes"]
    return Text.assemble(
        f"{kernel['threads']} threads, {kernel['registers']} registers a thread at entry, ",
        (f"{spills} bytes spilled", "bold red") if spills else "no spills",
        f", {wording.size(kernel['shared_bytes'])} of shared memory.",
    )


def _remarks(kernel: Data) -> list[RenderableType]:
    code = {(s["file"], line["line"]): line["text"] for s in kernel["sources"] for line in s["lines"]}
    parts: list[RenderableType] = []
    for where, remarks in wording.remarks_by_place(kernel).items():
        label = wording.place(remarks[0]) or "the kernel"
        parts.append(_text(f"{label}  ", "dim") + _text((code.get(where) or "").strip(), "bold not dim"))
        rows = [(_text(r["topic"], "yellow" if r["declined"] else "green"), r["text"]) for r in remarks]
        parts.append(Padding(_grid(rows), (0, 0, 0, 4), expand=False))
    return parts


def _guards(guards: list[Data], style: str) -> Table:
    return _grid((_text(g["assumption"], style), _text(wording.place(g), "dim"), g["claims"]) for g in guards)


def _roles(kernel: Data) -> Table:
    return _grid(
        (
            role["name"],
            wording.warps(role),
            f"{role['registers'] or kernel['registers']} registers",
            ", ".join(role["work"]),
        )
        for role in kernel["roles"]
    )


def _timeline(loop: Data, width: int) -> list[RenderableType]:
    cells = max(20, width - 2 - max(len(lane["name"]) for lane in loop["lanes"]))
    bars = []
    for lane in loop["lanes"]:
        bar = Text(no_wrap=True)
        for index, span in enumerate(lane["spans"]):
            first, end = (round(cells * cycle / loop["window"]) for cycle in (span["start"], span["end"]))
            shades, colour = _SHADES[loop["steps"][span["step"]]["unit"]]
            bar.append(" " * (first - len(bar)))
            bar.append(shades[index % 2] * (end - len(bar)), colour)
        bars.append((lane["name"], bar))
    bars.append(("cycles", _text("0" + str(loop["window"]).rjust(cells - 1), "dim")))
    steps = [(_text(wording.place(s), "dim"), s["text"], f"{s['cycles']} cycles") for s in loop["steps"]]
    return [_grid(bars), _text(f"{wording.STEPS}:"), _grid(steps, right=[2])]


def _memory(kernel: Data) -> Table:
    def bar(region: Data) -> Text:
        first, end = (
            _MEMORY_BAR * offset // kernel["shared_limit"]
            for offset in (region["offset"], region["offset"] + region["bytes"])
        )
        first = min(first, _MEMORY_BAR - 1)
        return Text(
            ("·" * first + ("█" * (end - first) or "▏")).ljust(_MEMORY_BAR, "·"), "cyan", no_wrap=True
        )

    rows = (
        (bar(region), wording.size(region["bytes"]), region["text"], _text(wording.place(region), "dim"))
        for region in kernel["memory"]
    )
    return _grid(rows, right=[1])
