"""Runs a Python kernel and a Julia kernel on the same inputs, and tests the test with a mutation."""

import dataclasses
import random
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tilewright._errors import KernelFaultError, UnsupportedError, UserError
from tilewright._translate import cutile_jl
from tilewright._translate.cases import Case, Chooser, Style
from tilewright._translate.julia import Diagnostic, JuliaFile
from tilewright._translate.translation import Kernel

try:
    import cuda.tile as ct
    import numpy

    from tilewright._translate import running
    from tilewright._translate.python_kernel import python_kernel
except ImportError as error:
    raise UserError(f"a check needs {error.name}. Run: pip install 'tilewright[cutile]'") from None

OWN_FRONT_END, CUTILE_JL = "Tilewright's Julia front end", "cuTile.jl"
_FIRST_ATTEMPTS, _LATER_ATTEMPTS, _MUTANTS = 60, 8, 16
_MUTATIONS = [
    (" .+ ", " .- "), (" .- ", " .+ "), (" .* ", " .+ "), (" ./ ", " .* "), (" + ", " - "), (" * ", " + "),
    (" + 1", " + 2"), (" .+ 1", " .+ 2"), (" .< ", " .> "), ("ct.bid(1)", "ct.bid(2)"),
    ("ct.bid(1)", "(ct.bid(1) + Int32(1))"), ("tile=", "tile=-"),
]  # fmt: skip


@dataclasses.dataclass
class Report:
    status: str = "unchecked"
    """Or "passed", or "failed"."""
    reason: str = ""
    front_end: str = OWN_FRONT_END
    cases: list[Case] = dataclasses.field(default_factory=list)
    """Those that were compared. After a failure, the last one failed."""
    mutation: str = ""
    diagnostic: Diagnostic | None = None

    def data(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("status", "reason", "front_end", "mutation")}
        return fields | {"cases": [str(case) for case in self.cases]}


@dataclasses.dataclass(frozen=True)
class Trial:
    """A case, and what the Python kernel made of it."""

    case: Case
    inputs: running.Values
    expected: running.Values
    floats: set[str]
    """Those whose rounding the results may show."""


class Trials:
    """Finds launches on which the Python kernel compiles, stays in bounds and writes finite numbers."""

    def __init__(self, kernel: Kernel, chooser: Chooser, varied: bool = True) -> None:
        self._kernel = python_kernel(kernel.definition)
        self._chooser = chooser
        self._favoured: set[int] = set()
        self.obstacle = "no constants were found for which the kernel's shapes agree"
        self.found: list[Trial] = []
        self._known: Mapping[str, float] = {}
        """The numbers of the first launch that was found."""
        self._search(None, Style(), _FIRST_ATTEMPTS)
        if varied and self.found:
            style = self.found[0].case.style
            opposite = chooser.flipped(chooser.mirrored(self._known, style), 1)
            self._search(opposite, dataclasses.replace(style, floats="float16"), _LATER_ATTEMPTS)
            self._search(None, dataclasses.replace(style, floats="bfloat16"), _LATER_ATTEMPTS)

    def _search(self, numbers: Mapping[str, float] | None, style: Style, attempts: int) -> None:
        chooser = self._chooser
        for attempt in range(attempts):
            if numbers is None and self._known:
                numbers = chooser.flipped(self._known, 0.5)
            elif numbers is None:
                numbers = chooser.numbers(attempt > 9, self._favoured)
            # At first Python is asked even if the Julia does not lower: a wrong one must not pick its test.
            if attempt > 0:
                numbers = chooser.repaired(numbers, style)
            outcome = (
                self._run(chooser.case(numbers, style), attempt < attempts // 3) if numbers else "rejected"
            )
            if numbers and outcome == "valid":
                self._known = self._known or numbers
                return
            style, keeps_numbers = self._adapted(style, outcome, attempt)
            numbers = numbers if keeps_numbers else None

    def _adapted(self, style: Style, outcome: str, attempt: int) -> tuple[Style, bool]:
        """The style to try next, and whether the same numbers deserve another try."""
        change = dataclasses.replace
        if outcome == "fault" and style.sizes != "roomy":
            return change(style, sizes="roomy"), True
        if outcome == "not finite" and not style.positive:
            return change(style, positive=True), True
        if outcome == "not finite" and style.sizes != "roomy":
            return change(style, sizes="even" if style.sizes == "ragged" else "roomy"), True
        if outcome == "rejected" and attempt == 0:
            return style, True
        if outcome == "rejected" and self.found:
            return change(style, floats=self.found[0].case.style.floats), style.floats != self.found[
                0
            ].case.style.floats
        floats = "float16" if outcome == "rejected" and attempt % 3 == 2 else "float32"
        integers = self._chooser.random.choice(["small", "large", "rising"])
        return change(style, floats=style.floats if self.found else floats, integers=integers), False

    def _run(self, case: Case, is_choosy: bool) -> str:
        inputs = running.make_values(case)
        try:
            expected = running.run_python(self._kernel, case, inputs)
        except KernelFaultError as error:
            self.obstacle = f"the Python kernel faults: {error}"
            return "fault"
        except UnsupportedError as error:
            raise UserError(f"the Python kernel cannot run on the CPU: {error}") from None
        except ct.TileError as error:
            message = str(error).splitlines()[0]
            self.obstacle = f"cuTile rejects the Python kernel: {message}"
            # A message that demands a size usually names it.
            self._favoured = {int(n) for n in re.findall(r"\b(?:16|32|64|128)\b", message)}
            return "rejected"
        changes = running.written(inputs, expected).values()
        if not changes or not all(numpy.isfinite(each).all() for each in changes):
            self.obstacle = (
                f"the Python kernel writes {'numbers that are not finite' if changes else 'nothing'}"
            )
            return "not finite" if changes else "idle"
        # Hardly any different numbers suggest that the main loop never ran.
        if is_choosy and all(len(numpy.unique(each[:4096])) < 3 for each in changes):
            return "idle"
        self.found.append(Trial(case, inputs, expected, running.floats_of(self._kernel, case, inputs)))
        return "valid"


class Comparison:
    """`julia` holds the version under test, as `name`. With `reverses`, its axes are Python's reversed."""

    def __init__(self, julia: JuliaFile, name: str, reverses: bool = True) -> None:
        self._julia = julia
        self._name = name
        self._reverses = reverses

    def check(self, kernel: Kernel, translated: JuliaFile, seed: int = 0) -> Report:
        """Our own translation guides the choice of launches, unless the kernel was refused."""
        guide = (
            (self._julia, self._name, seed, self._reverses)
            if kernel.refusal
            else (translated, kernel.julia_name, seed, True)
        )
        try:
            trials = Trials(kernel, Chooser(kernel, *guide))
        except UserError as error:
            return Report(reason=str(error))
        if not trials.found:
            return Report(reason=f"{trials.obstacle}. Describe a launch with --signature")
        report = self.compare(trials.found, cutile_jl.is_installed())
        if report.status == "passed":
            report.mutation = self._caught_mutation([t for t in trials.found if t.case in report.cases], seed)
            if not report.mutation:
                report.status, report.reason = (
                    "unchecked",
                    "the results agree, but so do those of every mutation tried",
                )
        return report

    def compare(self, trials: list[Trial], with_cutile_jl: bool = False) -> Report:
        lowered = [self._julia.lower(self._name, trial.case.types()) for trial in trials]
        # A kernel that is written for one element type is compared on that one.
        accepted = [
            (t, each)
            for t, each in zip(trials, lowered, strict=True)
            if not each.errors or each.errors[0].rule != "signature"
        ]
        pairs = accepted or [(trials[0], lowered[0])]
        report = Report("failed", front_end=CUTILE_JL if with_cutile_jl else OWN_FRONT_END)
        programs = [each.ir for _, each in pairs]
        # The front end also knows where cuTile.jl's bytecode is invalid, and says so with a line.
        is_invalid = any(error.rule == "view" for _, each in pairs for error in each.errors)
        try:
            if with_cutile_jl and not is_invalid:
                launches = [(trial.case.types(), each.types) for trial, each in pairs]
                programs = cutile_jl.compile_kernel(self._julia, self._name, launches)
        except cutile_jl.RejectedError as error:
            return dataclasses.replace(report, reason=str(error))
        except UserError as error:
            return Report(reason=str(error), front_end=CUTILE_JL)
        try:
            for (trial, each), ir in zip(pairs, programs, strict=True):
                report.cases.append(trial.case)
                if not ir and each.errors:
                    report.diagnostic = each.errors[0]
                    return dataclasses.replace(
                        report, reason=f"line {each.errors[0].line}: {each.errors[0].message}"
                    )
                if not ir:
                    return Report(reason=each.unsupported)
                # cuTile.jl adds a parameter, the seed of its random numbers.
                extra = int(with_cutile_jl and not is_invalid)
                actual = running.run_julia(ir, each.types, trial.case, trial.inputs, self._reverses, extra)
                if reason := running.difference(trial.inputs, trial.expected, actual, trial.floats):
                    return dataclasses.replace(report, reason=reason)
        except KernelFaultError as error:
            return dataclasses.replace(report, reason=str(error))
        except UnsupportedError as error:
            return Report(reason=str(error))
        return dataclasses.replace(report, status="passed")

    def _caught_mutation(self, trials: list[Trial], seed: int) -> str:
        """The first that compiles and runs, and gives other numbers."""
        for description, text in self._mutants(trials[0].case, seed):
            report = Comparison(JuliaFile(text, self._julia.name), self._name, self._reverses).compare(trials)
            if report.status == "failed" and " differ: " in report.reason:
                return description
        return ""

    def _mutants(self, case: Case, seed: int) -> Iterator[tuple[str, str]]:
        lines = self._julia.text.split("\n")
        ir = self._julia.lower(self._name, case.types()).ir
        sites = [
            (number, match.start(), old, new)
            for number in sorted({int(line) for line in re.findall(r'":(\d+):\d+\)$', ir, re.MULTILINE)})
            for old, new in _MUTATIONS
            for match in re.finditer(re.escape(old), lines[number - 1].partition("#")[0])
        ]
        for number, column, old, new in random.Random(seed).sample(sites, min(len(sites), _MUTANTS)):
            line = lines[number - 1]
            changed = [*lines[: number - 1], line[:column] + new + line[column + len(old) :], *lines[number:]]
            yield f"`{old.strip()}` to `{new.strip()}` on line {number}", "\n".join(changed)
