"""List, verify or prune Tilewright's compiled kernels in Triton's cache."""

import argparse
import collections
import datetime
import getpass
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from tilewright._cache import survey
from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._files import display

_SECONDS_A_DAY = 86400
_USELESS = (survey.OUTDATED, survey.DAMAGED, survey.UNFINISHED)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("list", "verify", "prune"),
        default="list",
        help="list (the default) shows every entry; verify shows the damaged ones, and exits 1 if there are "
        "any; prune removes those that are damaged, unfinished or of another build",
    )
    parser.add_argument(
        "--dir",
        metavar="FOLDER",
        help="default: TRITON_CACHE_DIR, or else Triton's and Inductor's own folders",
    )
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="prune good entries of this age too")
    parser.add_argument("--all", action="store_true", help="prune every entry")
    parser.add_argument("--dry-run", action="store_true", help="show what prune would remove")
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.action != "prune" and (
        arguments.all or arguments.dry_run or arguments.older_than is not None
    ):
        raise UserError("--all, --older-than and --dry-run go with `tilewright cache prune`")
    if arguments.older_than is not None and not arguments.older_than >= 0:
        raise UserError(f"--older-than must be a number of days, not {arguments.older_than}")
    folders = [Path(arguments.dir)] if arguments.dir is not None else _usual_folders()
    try:
        found = [entry for folder in folders for entry in survey.entries(folder)]
    except OSError as error:
        raise UserError(f"cannot read {display(error.filename)}: {error.strerror}") from None

    shown = found
    failures: list[str] = []
    if arguments.action == "verify":
        shown = [entry for entry in found if entry.state == survey.DAMAGED]
    elif arguments.action == "prune":
        days = 0 if arguments.all else arguments.older_than
        shown = [entry for entry in found if _is_unwanted(entry, days)]
        if not arguments.dry_run:
            shown, failures = _remove(shown)

    result = {
        "action": arguments.action,
        "dry_run": arguments.dry_run,
        "folders": [display(folder) for folder in folders],
        "found": dict(collections.Counter(entry.state for entry in found)),
        "bytes": sum(entry.bytes for entry in shown),
        "entries": [_describe(entry) for entry in shown],
        "failures": failures,
    }
    (output.print_json if arguments.json else _print)(result)
    return output.FAILED if failures or (arguments.action == "verify" and shown) else output.SUCCESS


def _usual_folders() -> list[Path]:
    from triton import knobs

    folders = [Path(knobs.cache.dir)]
    if "TRITON_CACHE_DIR" not in os.environ:  # Inductor then sets it, to a folder for each device.
        default = Path(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
        folders += sorted(Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR") or default).glob("triton/*/"))
    return [folder for folder in folders if folder.exists()]


def _is_unwanted(entry: survey.Entry, days: float | None) -> bool:
    if entry.state == survey.GOOD and days is not None:
        return days == 0 or time.time() - entry.written >= days * _SECONDS_A_DAY
    return entry.state in _USELESS


def _remove(entries: list[survey.Entry]) -> tuple[list[survey.Entry], list[str]]:
    removed, failures = [], []
    for entry in entries:
        try:
            entry.remove()
            removed.append(entry)
        except OSError as error:
            failures.append(f"cannot remove {display(error.filename)}: {error.strerror}")
    return removed, failures


def _describe(entry: survey.Entry) -> dict[str, Any]:
    written = datetime.datetime.fromtimestamp(entry.written, datetime.UTC)
    return {
        **{
            field: getattr(entry, field)
            for field in ("kernel", "backend", "variant", "state", "problem", "bytes")
        },
        "written": written.isoformat(timespec="seconds"),
        "folder": display(entry.folder),
    }


def _print(result: dict[str, Any]) -> None:
    for entry in result["entries"]:
        kernel = entry["kernel"] + ("" if entry["variant"] in (None, "default") else f" {entry['variant']}")
        columns = f"{entry['written'][:10]}  {entry['backend'] or '?':7}{entry['bytes'] / 1e3:8.0f} kB"
        print(display(f"{columns}  {entry['state']:13}  {kernel}"))
        if entry["state"] == survey.DAMAGED:
            print(display(f"    {entry['folder']}: {entry['problem']}"))
    for failure in result["failures"]:
        print(failure)
    states = ", ".join(f"{count} {state}" for state, count in sorted(result["found"].items()))
    print(f"Entries in {', '.join(result['folders']) or 'the cache'}: {states or 'none'}")
    if result["action"] == "prune":
        verb = "Would remove" if result["dry_run"] else "Removed"
        print(f"{verb} {len(result['entries'])} of them, {result['bytes'] / 1e6:.1f} MB")
