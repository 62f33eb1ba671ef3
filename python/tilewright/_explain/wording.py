"""The phrases that the terminal and the page share."""

import unicodedata
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from tilewright._techniques import OWN_TILES

Data = dict[str, Any]

STEPS = "What each group of warps does in a pass, in order, on its share of each tile"
MODELLED = "These are the cost model's figures, for one block alone on an SM, whose tiles all arrive in time."


FORECAST = "Times are predicted for an H200 with a cold L2, and are often a fifth off."
FULL_REPORTS = 5
"""Of more kernels than this, the terminal shows only the verdicts of the rest."""

_BOUNDS = {
    "memory": "memory bandwidth",
    "l2": "L2 bandwidth",
    "tensor": "the tensor cores",
    "arithmetic": "arithmetic outside the tensor cores",
    "shared": "the bandwidth of shared memory and L1",
    "latency": "the latency of its loads",
    "atomics": "its atomics",
    "launch": "the cost of a launch",
}


def printable(text: str) -> str:
    """Spells out the characters that could steer a terminal or reorder what a reader sees."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") and c not in "\n\t" else c
        for c in text
    )


def place(located: Data) -> str:
    return f"{PurePath(located['file']).name}:{located['line']}" if located["line"] else ""


def size(count: int) -> str:
    return f"{count} B" if count < 1024 else f"{count / 1024:.1f} KiB".replace(".0 ", " ")


def duration(microseconds: float) -> str:
    if microseconds < 1e3:
        return f"{microseconds:.{0 if microseconds >= 100 else 1}f} µs"
    return f"{microseconds / 1e3:.2f} ms" if microseconds < 1e6 else f"{microseconds / 1e6:.2f} s"


def bound(verdict: Data) -> str:
    return (
        _BOUNDS.get(verdict["bound"]) or f"too few programs ({verdict['programs']} for {verdict['sms']} SMs)"
    )


def verdict(kernel: Data) -> list[str]:
    """Sentences. There are none for a kernel that was not launched."""
    if not (judged := kernel.get("verdict")):
        return []
    which = ", for its longest launch" if kernel["launches"] > 1 and judged["shapes"] > 1 else ""
    share = judged["roofline_microseconds"] / judged["microseconds"]
    sentences = [
        f"Predicted{which}: {duration(judged['microseconds'])}, {share:.0%} of the roofline. "
        f"It is bound by {bound(judged)}."
    ]
    if judged["is_guess"]:
        sentences.append("The length of a loop follows from data, so that time is a guess.")
    if (measured := judged["measured"]) and measured["skipped"]:
        sentences.append(f"Not measured, because {measured['skipped']}.")
    elif measured:
        ours, stock = measured["microseconds"], measured["stock_microseconds"]
        rival = f"Stock Triton takes {duration(stock)}, {stock / ours:.2f} times as long." if stock else ""
        sentences.append(f"Measured: {duration(ours)}. {rival or 'Stock Triton cannot run it.'}")
    return sentences


def advice(kernel: Data) -> list[Data]:
    return list(kernel["verdict"]["advice"]) if kernel.get("verdict") else []


def share(kernel: Data, kernels: Sequence[Data]) -> str:
    """Of the time that all of them are predicted to take."""
    whole = sum(each.get("total_microseconds", 0) for each in kernels)
    return f"{kernel['total_microseconds'] / whole:.0%}" if kernel.get("verdict") else ""


def settings(kernel: Data) -> str:
    return ", ".join(f"{name}={value}" for name, value in (kernel["constants"] | kernel["options"]).items())


def _lacking(kernel: Data) -> list[str]:
    return [name for name in kernel["denied"] if not name.startswith(OWN_TILES)]


def use(kernel: Data) -> str:
    """Which variant this is, and what launched it."""
    lacking = _lacking(kernel)
    variant = "A re-tiled variant" if len(lacking) < len(kernel["denied"]) else "The variant" * bool(lacking)
    variant += f" without {', '.join(lacking)}" * bool(lacking) + "." * bool(variant)
    if not kernel["launches"]:
        return variant
    grid = " x ".join(map(str, kernel["grid"]))
    launches = "1 launch," if kernel["launches"] == 1 else f"{kernel['launches']} launches, the first"
    return f"{variant} {launches} on a grid of {grid}.".strip()


def conclusion(kernels: list[Data]) -> str:
    def those(what: str, chosen: list[Data]) -> list[str]:
        return [f"{what}: {', '.join(dict.fromkeys(k['title'] for k in chosen))}."] if chosen else []

    compiled = [kernel for kernel in kernels if not kernel["refusal"]]
    troubles = [
        *those("Not compiled by native", [kernel for kernel in kernels if kernel["refusal"]]),
        *those("Could be faster with an edit", [kernel for kernel in compiled if advice(kernel)]),
        *those("Spills registers", [kernel for kernel in compiled if kernel["spill_bytes"]]),
        *those("Runs as a more general variant, since a guard failed", [k for k in compiled if _lacking(k)]),
    ]
    return " ".join(troubles) or "Everything compiled, with no spills and no failed guard."


def outcome(kernel: Data) -> str:
    """What became of one variant, in a line."""
    if kernel["refusal"]:
        return "Not compiled."
    roles = " and ".join(f"{role['name']} ({warps(role)})" for role in kernel["roles"])
    shape = f"Split into {roles}" if len(kernel["roles"]) > 1 else f"{kernel['threads']} threads in one role"
    spills = f"spills {size(kernel['spill_bytes'])}" if kernel["spill_bytes"] else "no spills"
    declined = sum(bool(remark["declined"]) for remark in kernel["remarks"])
    return f"{shape}; {spills}" + f"; optimizations declined: {declined}" * bool(declined) + "."


def warps(role: Data) -> str:
    first, count = role["first_warp"], role["warps"]
    return f"warp {first}" if count == 1 else f"warps {first} to {first + count - 1}"


def loop_summary(loop: Data) -> str:
    busy = round(100 * loop["tensor_cycles"] / loop["cycles"])
    taken = f", and takes {size(loop['ring_bytes'])} from the rings" if loop["ring_bytes"] else ""
    return f"A pass lasts {loop['cycles']} cycles{taken}. The tensor cores work for {busy}% of it."


def guards(kernel: Data, failed: bool) -> list[Data]:
    """One for each assumption and line, with all its claims."""
    groups: dict[tuple[str, str, int], list[str]] = {}
    for guard in kernel["guards"]:
        if guard["failed"] == failed:
            groups.setdefault((guard["assumption"], guard["file"], guard["line"]), []).append(guard["claim"])
    return [
        {"assumption": assumption, "file": file, "line": line, "claims": "; ".join(claims)}
        for (assumption, file, line), claims in groups.items()
    ]


def rest_of_schedule(kernel: Data) -> list[str]:
    """What the roles and the map of memory do not already show."""
    shown = ("roles:", "producer:", "issuer:", "consumers:", "correction:", "ring:", "shared memory:")
    return [line for line in kernel["schedule"] if not line.startswith(shown)]


def remarks_by_place(kernel: Data) -> dict[tuple[str, int], list[Data]]:
    """Those with no place are under line 0 of no file."""
    groups: dict[tuple[str, int], list[Data]] = {}
    for remark in kernel["remarks"]:
        groups.setdefault((remark["file"] if remark["line"] else "", remark["line"]), []).append(remark)
    return groups
