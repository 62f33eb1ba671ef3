"""A record's result, laid out for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright._provenance.log import RAN
from tilewright._provenance.summary import amount
from tilewright._reports import Bars, Cell, Column, Report, Section, Series, Table

_FIGURES = (
    "Launches",
    Column("Coverage", ".1%"),
    Column("Fallback rate", ".1%"),
    "Captures",
    "Ran as",
)


def report_of(result: Mapping[str, Any]) -> Report:
    kernels, categories = result["kernels"], result["categories"]
    sections = []
    if kernels:
        sections += [
            Section("By kernel", [_table(kernels, ["kernel", "category"])]),
            Section("By category", [_table(categories, ["category"]), _plot(categories)]),
        ]
    for title, field in (("Fallbacks", "fallback_reasons"), ("Excluded", "excluded")):
        rows = [[each["kernel"], count, why] for each in kernels for why, count in each[field].items()]
        named = {why for _, _, why in rows}
        rows += [[None, count, why] for why, count in result[field].items() if why not in named]
        if rows:
            sections.append(Section(title, [Table(["Kernel", "Launches", "Reason"], rows)]))
    return Report(
        title="What ran",
        sections=sections,
        headline={
            "Result": "passed" if result["passed"] else "FAILED",
            "Launches": f"{result['launches']:,}",
            "Provenance coverage": _share(result["coverage"]),
            "Fallback rate": _share(result["fallback_rate"]),
        },
        warnings=[*result["problems"], *result["warnings"]],
        manifest=result["manifest"] or {},
        conclusion=_conclusion(result),
    )


def _conclusion(result: Mapping[str, Any]) -> list[str]:
    counts = [f"{count:,} ran as {name}" for name, count in result["ran"].items()]
    if unproven := result["launches"] - result["covered"]:
        counts.append(f"{unproven:,} had no evidence")
    verdict = "The run passed" if result["passed"] else "The run failed"
    sentences = [
        f"{verdict}. Of {amount(result['launches'])}, {', '.join(counts)}." if counts else f"{verdict}."
    ]
    if left := [each["kernel"] for each in result["kernels"] if each["fallbacks"]]:
        sentences.append(f"{amount(result['fallbacks'])} fell back to stock Triton, of {', '.join(left)}.")
    return sentences


def sheet_of(result: Mapping[str, Any]) -> Table:
    """A row for each kernel, and one without a name for launches whose lines are lost."""
    figures = ("launches", "covered", "coverage", "fallbacks", "fallback_rate", "captures")
    kernels = list(result["kernels"])
    if lost := result["launches"] - sum(each["launches"] for each in kernels):
        kernels.append({"launches": lost, "covered": 0, "coverage": 0.0, "ran": {}})
    rows = [
        [*map(each.get, ("kernel", "category", *figures)), *(each["ran"].get(name, 0) for name in RAN)]
        for each in kernels
    ]
    return Table(["kernel", "category", *figures, *(f"ran_{name}" for name in RAN)], rows)


def _share(share: float | None) -> str:
    return "n/a" if share is None else f"{_unrounded(share):.1%}"


def _unrounded(share: float) -> float:
    """One launch in a million must not be shown as none."""
    return share if share in (0, 1) else min(max(share, 0.001), 0.999)


def _table(groups: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Table:
    def row(group: Mapping[str, Any]) -> list[Cell]:
        ran = [f"{name} {count:,}" for name, count in group["ran"].items()]
        if excluded := sum(group["excluded"].values()):
            ran.append(f"excluded {excluded:,}")
        shares = [group[field] and _unrounded(group[field]) for field in ("coverage", "fallback_rate")]
        return [
            *(group[name] for name in names),
            group["launches"],
            *shares,
            group["captures"],
            ", ".join(ran),
        ]

    flagged = [i for i, group in enumerate(groups) if group["excluded"] or group["fallbacks"]]
    return Table([*map(str.capitalize, names), *_FIGURES], [row(group) for group in groups], flagged)


def _plot(categories: Sequence[Mapping[str, Any]]) -> Bars:
    series = [
        Series(name, [each[field] for each in categories])
        for name, field in (("Coverage", "coverage"), ("Fallback rate", "fallback_rate"))
    ]
    return Bars("Share of launches", [each["category"] for each in categories], series, spec=".0%")
