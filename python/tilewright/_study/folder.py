"""A study's folder, which holds its journal, its own cache of kernels and its reports."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tilewright import _reports
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._study import findings, report
from tilewright._study.journal import Journal

_CACHE, NCU_LOGS = "study-cache", "study-ncu"
_MUST_MATCH = (
    "cards",
    "driver",
    "build",
    "triton",
    "torch",
    "nvrtc",
    "ncu",
    "checkouts",
    "variables",
    "target",
)
_NOT_FOR_WORKERS = (
    "TILEWRIGHT",
    "ENABLE_TILE",
    "TILEWRIGHT_LOG",
    "TILEWRIGHT_VERIFY",
    "TRITON_CACHE_MANAGER",
)


def journal_in(folder: Path) -> Journal:
    return Journal(folder / "study.jsonl")


def not_done(folder: Path) -> list[str]:
    """What the last run could not do. Only its report says so."""
    try:
        return list(map(str, _reports.load_json(folder / "study.json", "study", findings.FORMAT)["not_done"]))
    except (UserError, KeyError, TypeError):
        return []


def save_reports(folder: Path, found: Mapping[str, Any], keep: bool) -> None:
    """With `keep`, only those that are missing, and only if the folder can be written to."""
    writers: dict[str, Callable[[Path], None]] = {
        "json": lambda path: _reports.save_json(path, "study", findings.FORMAT, found),
        "csv": lambda path: _reports.save_csv(path, report.sheet(found), findings.FORMAT),
        "html": lambda path: _reports.save_html(path, report.report(found)),
    }
    for suffix, write in writers.items():
        path = folder / f"study.{suffix}"
        if not keep or (not path.exists() and os.access(folder, os.W_OK)):
            write(path)


def environment(folder: Path) -> dict[str, str]:
    """That of the workers. Each point chooses its backend, and nothing comes from an older cache."""
    kept = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_WORKERS}
    return kept | {"TRITON_CACHE_DIR": str(folder.absolute() / _CACHE)}


@contextlib.contextmanager
def claim(folder: Path, manifest: Mapping[str, Any], restart: bool) -> Iterator[None]:
    """Starts a journal, or resumes one that was written under the same conditions."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UserError(f"cannot keep a study in {display(folder)}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another study is running in {display(folder)}") from None
        except OSError:  # Some network file systems have no locks.
            pass
        journal = journal_in(folder)
        earlier = journal.manifest() if journal.size() else None
        if earlier is None or restart:
            for name in (_CACHE, NCU_LOGS):
                shutil.rmtree(folder / name, ignore_errors=True)
            journal.start(manifest)
        elif changed := _difference(earlier, manifest):
            raise UserError(
                f"{display(folder)} holds a study that ran under other conditions: {changed}. "
                "Name another folder, or discard its points with --restart"
            )
        yield
    finally:
        os.close(lock)


def _difference(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    def conditions(manifest: Mapping[str, Any]) -> dict[str, Any]:
        facts = {name: manifest.get(name) for name in _MUST_MATCH}
        variables = facts.pop("variables") or {}
        return facts | {name: value for name, value in variables.items() if not name.endswith("_CACHE_DIR")}

    if (earlier.get("script") or {}).get("kernels") != (now.get("script") or {}).get("kernels"):
        return "its kernels, or their launches, were others"
    old, new = conditions(earlier), conditions(now)
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return f"{changed[0]} was {old.get(changed[0])}, and is {new.get(changed[0])}" if changed else None
