"""Starts the self-test's worker, and stores its verdict."""

import json
import os
import subprocess
import sys

from tilewright._errors import UserError
from tilewright._reports import stored
from tilewright._self_test import worker
from tilewright._self_test.verdict import Result, Subject, Verdict

_COMMAND = (sys.executable, "-m", worker.__name__)
_SECONDS = 300
"""Several times what it needs, so that only a hang reaches it."""


def self_test(sm: int) -> Verdict:
    subject = Subject.here(sm)
    try:
        subject.file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write to {subject.file.parent}: {error.strerror}. Set TRITON_HOME") from None
    stored.check_writable(subject.file)
    verdict = Verdict(subject, _results())
    verdict.save()
    return verdict


def _results() -> tuple[Result, ...]:
    # The verdict is about Tilewright's own choices, whatever this shell has set.
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TILEWRIGHT")}
    environment = kept | {"TILEWRIGHT_UNTESTED_GPU": "1", "TRITON_KERNEL_OVERRIDE": "0"}
    try:
        process = subprocess.run(_COMMAND, env=environment, capture_output=True, timeout=_SECONDS)
        printed = process.stdout
        last_words = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        ending = f"the test ended before it finished, with status {process.returncode}: {last_words}"
    except subprocess.TimeoutExpired as hang:
        printed, ending = hang.stdout or b"", f"it had not finished after {_SECONDS} seconds"
    lines = [line for line in printed.splitlines() if line.startswith(b'{"kernel"')]
    found = {result.kernel: result for result in (Result(**json.loads(line)) for line in lines)}
    return tuple(found.get(name, Result(name, ending)) for name in worker.KERNELS)
