"""Runs the `// RUN:` lines of each file in tests/ir, in the manner of LLVM's lit.

A line is a shell pipeline that must succeed. `%s` stands for the file, `%t` for a scratch path, and
`not COMMAND` succeeds if COMMAND reports bad input. A trailing backslash continues on the next RUN line.

    // RUN: tilewright opt %s --pass simplify | filecheck %s
"""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "ir"
PRELUDE = 'set -o pipefail; not() { "$@"; test $? -eq 2; }; FileCheck() { filecheck "$@"; }; '


def run_lines(file):
    lines = re.findall(r"^\s*// RUN:(.*)$", file.read_text(), re.MULTILINE)
    return "\n".join(lines).replace("\\\n", " ").splitlines()


@pytest.mark.parametrize(
    "file", sorted(FOLDER.rglob("*.tir")), ids=lambda file: str(file.relative_to(FOLDER))
)
def test_ir_file(file, tmp_path):
    commands = run_lines(file)
    assert commands, f"{file} has no RUN line"
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for line in commands:
        command = line.replace("%s", shlex.quote(str(file))).replace("%t", shlex.quote(str(tmp_path / "t")))
        result = subprocess.run(
            ["bash", "-c", PRELUDE + command], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
