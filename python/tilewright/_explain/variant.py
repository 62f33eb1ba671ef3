"""Compiles one variant of a kernel, and gathers all that is known of it into data that JSON can hold."""

import dataclasses
import hashlib
import re
from collections.abc import Iterable
from typing import Any

from tilewright import _C
from tilewright._explain.sources import excerpts
from tilewright._kernel_names import readable_name
from tilewright._plugin.options import Options
from tilewright._plugin.stages import best_plan
from tilewright._techniques import TECHNIQUES

Data = dict[str, Any]


@dataclasses.dataclass
class Variant:
    """One kernel under one set of constants, options and denied assumptions."""

    name: str
    options: Data
    denied: list[str] = dataclasses.field(default_factory=list)
    constants: dict[str, str] = dataclasses.field(default_factory=dict)
    program: _C.NativeProgram | None = None
    refusal: str | None = None
    """Why there is no program."""
    assembled: Data = dataclasses.field(default_factory=dict)
    """What ptxas said of it."""
    failed_guards: list[Data] = dataclasses.field(default_factory=list)
    """Those of more special variants, which sent launches here."""
    launches: int = 0
    grid: list[int] | None = None
    verdict: Data | None = None
    """On the launch that is predicted to take longest."""
    microseconds: float = 0.0
    """Predicted, for all of its launches."""

    @classmethod
    def of(cls, name: str, options: Options) -> "Variant":
        shown = {
            "target": f"sm_{options.sm}",
            "num_warps": options.num_warps,
            "num_stages": options.num_stages,
        }
        for option in ("maxnreg", *(f"tw_{technique}" for technique in TECHNIQUES)):
            if getattr(options, option) is not None:
                shown[option] = getattr(options, option)
        return cls(name, shown, sorted(set(filter(None, options.tw_denied.split(",")))))

    def compile(self, prepared: str, options: Options) -> None:
        """As the native backend does at a launch, and raises what it would."""
        options.refuse_what_we_cannot_honour()
        self.program, _, self.assembled = best_plan(
            prepared, options, hashlib.sha256(prepared.encode()).hexdigest()
        )

    def describe(self, given_file: str = "", given_text: str = "") -> Data:
        """If the input is IR, places may be in its own text."""
        data: Data = {
            "name": self.name,
            "title": readable_name(self.name),
            "constants": self.constants,
            "options": self.options,
            "denied": self.denied,
            "launches": self.launches,
            "grid": self.grid,
            "refusal": self.refusal,
        }
        if self.program is None:
            return data
        plan, report = self.program.plan, self.program.report()
        remarks = _without_repeats(sorted([*self.program.remarks, *report["accesses"]], key=_place))
        steps = [step for loop in report["loops"] for step in loop["steps"]]
        guards = _guards(self.failed_guards, failed=True) + _guards(plan["guards"], failed=False)
        advice = self.verdict["advice"] if self.verdict else []
        places = map(
            _place, [report, *advice, *remarks, *guards, *report["memory"], *report["loops"], *steps]
        )
        return data | {
            "verdict": self.verdict,
            "total_microseconds": self.microseconds,
            "threads": plan["threads"],
            "registers": self.assembled["tw_registers"],
            "spill_bytes": self.assembled["tw_spill_bytes"],
            "stack_bytes": self.assembled["tw_stack_bytes"],
            "ptxas_remarks": self.assembled["tw_ptxas_remarks"],
            "shared_bytes": plan["shared_bytes"],
            "shared_limit": report["shared_limit"],
            "schedule": self.program.schedule.splitlines(),
            "remarks": remarks,
            "guards": guards,
            "roles": report["roles"],
            "memory": report["memory"],
            "loops": report["loops"],
            "sources": excerpts(places, given_file, given_text),
        }


def _place(located: Data) -> tuple[str, int]:
    return located["file"], located["line"]


def _without_repeats(items: Iterable[Data]) -> list[Data]:
    """A function that is called twice gives the same remark twice."""
    return list({tuple(item.items()): item for item in items}.values())


def _guards(guards: list[Data], failed: bool) -> list[Data]:
    def describe(guard: Data) -> Data:
        located = re.fullmatch(r"(.+?):(\d+): (.*)", guard["claim"], re.DOTALL)
        file, line, claim = located.groups() if located else ("", 0, guard["claim"])
        return dict(file=file, line=int(line), assumption=guard["assumption"], claim=claim, failed=failed)

    return sorted(_without_repeats(map(describe, guards)), key=_place)
