"""Puts the metric matrices of several studies side by side, in the order of their ncu and driver."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright._files import display
from tilewright._reports import Cell, Column, Report, Section, Table
from tilewright._study import findings, folder, metrics

Study = Mapping[str, Any]


def of(folders: Sequence[Path]) -> list[Study]:
    return sorted(
        map(_study, folders), key=lambda study: [_numbers(study[name]) for name in ("ncu", "driver")]
    )


def _numbers(version: str | None) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", str(version))]


def _study(place: Path) -> Study:
    journal = folder.journal_in(place)
    with journal.naming_damage():
        found = findings.of(journal, findings.points_of(journal), [])
        manifest = found["manifest"]
        return {
            "folder": display(place),
            **{name: manifest.get(name) for name in ("ncu", "driver")},
            "card": next((card["name"] for card in manifest.get("cards", ())), None),
            "target": found["target"],
            "availability": found["availability"],
        }


def _versions(study: Study) -> str:
    return f"ncu {study['ncu']}, driver {study['driver']}"


def report(studies: Sequence[Study]) -> Report:
    profiled = [study for study in studies if study["availability"]]
    alike = len({_versions(study) for study in profiled}) < len(profiled)
    columns = [
        (Column(backend, group=_versions(study) + f" ({study['folder']})" * alike), matrix)
        for study in profiled
        for backend, matrix in study["availability"].items()
    ]
    differing = [name for name in metrics.ALL if len({matrix[name] for _, matrix in columns}) > 1]
    cells: list[list[Cell]] = [
        [name, *(matrix[name] for _, matrix in columns), "differs" if name in differing else None]
        for name in sorted(metrics.ALL, key=lambda name: name not in differing)
    ]
    table = Table(["metric", *(column for column, _ in columns), "remark"], cells, range(len(differing)))
    facts = ("folder", "ncu", "driver", "card", "target")
    sections = [Section("Metric availability", [metrics.LEGEND, table])] if profiled else []
    sections.append(
        Section("Studies", [Table(facts, [[study[name] for name in facts] for study in studies])])
    )
    if len(profiled) < 2:
        conclusion = "There is nothing to compare: fewer than two of these studies were profiled."
    elif differing:
        conclusion = f"{len(differing)} of {len(metrics.ALL)} metrics differ: {', '.join(differing)}."
    else:
        conclusion = (
            f"Each of the {len(metrics.ALL)} metrics has one status in all {len(profiled)} profiled studies."
        )
    warnings = [
        f"{study['folder']} has no matrix: it was not profiled" for study in studies if study not in profiled
    ]
    return Report("Metrics by ncu and driver", sections, warnings=warnings, conclusion=[conclusion])
