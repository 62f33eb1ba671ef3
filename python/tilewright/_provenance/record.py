"""The result of `tilewright record`, as data that JSON can hold."""

import json
import signal
from pathlib import Path
from typing import Any

from tilewright import _ncu
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._provenance import shareable
from tilewright._provenance.manifest import manifest
from tilewright._provenance.recording import Recording
from tilewright._provenance.summary import Summary, amount, counted
from tilewright._provenance.witness import Witness
from tilewright._reports.stored import save_json, save_text

FORMAT = 1


def of_log(file: str, required: list[str]) -> dict[str, Any]:
    summary = Summary(file)
    if summary.total.launches and not (summary.kernels or summary.trials):
        raise UserError(f"{display(file)} is not a launch log: none of its lines is one launch as JSON")
    return _result(summary, required, [], [], log=file)


def of_program(
    command: list[str], required: list[str], folder: str | None, with_ncu: bool, output: int | None
) -> dict[str, Any]:
    """The result is also stored in the folder. `output` is the descriptor to which the program prints."""
    ncu = _ncu.require() if with_ncu else None
    recording = Recording(command, folder)
    about = manifest(recording.environment, recording.scripts())
    save_text(recording.folder / "manifest.json", json.dumps(about, indent=1) + "\n")

    profile = recording.profile(ncu, output) if ncu else None
    status = profile.status if profile else recording.run(output)
    expected = recording.launches()
    witness = Witness(profile, counted(recording.log)) if profile else None
    summary = Summary(recording.log, recording.run_id, expected, witness)

    warnings = _warnings(recording, summary, witness)
    warnings += [f"ncu: {error}" for error in profile.errors] if profile else []
    result = _result(
        summary,
        required,
        [f"the program {_ending(status)}"] if status else [],
        warnings,
        command=shareable.command(command),
        status=status,
        run=recording.run_id,
        folder=str(recording.folder),
        log=str(recording.log),
        ncu=witness and {"names_models": witness.names_models, "other_launches": witness.others},
        manifest=about,
    )
    save_json(recording.folder / "record.json", "record", FORMAT, result)
    return result


def _ending(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"


def _warnings(recording: Recording, summary: Summary, witness: Witness | None) -> list[str]:
    found = []
    if not summary.total.launches:
        found.append("Only Triton kernels are logged, in a Python where Tilewright is installed.")
    elsewhere = sum(
        count
        for (*_, artifact), count in summary.binaries.items()
        if artifact and not Path(artifact).is_relative_to(recording.caches)
    )
    if elsewhere:
        found.append(f"{amount(elsewhere)} came from a cache that the program chose, which may be old.")
    if witness and not witness.names_models:
        found.append(
            "ncu named no execution model, which needs 2025.4. It only counted the launches on a GPU."
        )
    return found


def _result(
    summary: Summary, required: list[str], problems: list[str], warnings: list[str], **about: Any
) -> dict[str, Any]:
    problems = problems + summary.problems(required)
    if summary.first_damaged_line:
        warnings.append(f"Line {summary.first_damaged_line:,} is the first of the log that cannot be read.")
    if summary.total.captures:
        warnings.append(f"{amount(summary.total.captures)} went into graphs, whose replays are not counted.")
    if summary.unchecked:
        warnings.append(f"The artifacts of {amount(summary.unchecked)} are gone, and were not read again.")
    absent = dict.fromkeys(("command", "status", "run", "folder", "log", "ncu", "manifest"))
    verdict = {"passed": not problems, "required": required, "problems": problems, "warnings": warnings}
    return verdict | summary.figures() | absent | about
