"""The phrases that the terminal and the page share."""

import unicodedata
from pathlib import PurePath
from typing import Any

from tilewright._techniques import OWN_TILES

Data = dict[str, Any]

STEPS = "What each group of warps does in a pass, in order, on its share of each tile"
MODELLED = "These are the cost model's figures, for one block alone on an SM, whose tiles all arrive in time."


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
        return [f"{what}: {', '.join(dict.fromkeys(k['name'] for k in chosen))}."] if chosen else []

    compiled = [kernel for kernel in kernels if not kernel["refusal"]]
    troubles = [
        *those("Not compiled by native", [kernel for kernel in kernels if kernel["refusal"]]),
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
    shown = ("roles:", "producer:", "consumers:", "ring:", "shared memory:")
    return [line for line in kernel["schedule"] if not line.startswith(shown)]


def remarks_by_place(kernel: Data) -> dict[tuple[str, int], list[Data]]:
    """Those with no place are under line 0 of no file."""
    groups: dict[tuple[str, int], list[Data]] = {}
    for remark in kernel["remarks"]:
        groups.setdefault((remark["file"] if remark["line"] else "", remark["line"]), []).append(remark)
    return groups
