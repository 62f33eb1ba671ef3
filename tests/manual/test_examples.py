"""Runs the manual's shell and Python examples, as on a machine without a GPU.

A page's blocks run in order in one scratch folder, where small files stand for the reader's own.
"""

import os
import re
import shlex
import shutil
import sysconfig

import pytest
import shell
from pages import PAGES, ROOT, blocks

from tilewright._cli.main import make_parser

STAND_INS = {
    "train.py": "tests/manual/stand_ins/train.py",
    "serve.py": "tests/manual/stand_ins/train.py",
    "matmul.py": "tests/manual/stand_ins/train.py",
    "matmul.ttir": "tests/manual/stand_ins/matmul.ttir",
    "kernels.py": "skills/cutile-to-julia/examples/add.py",
    "port.jl": "skills/cutile-to-julia/examples/add.jl",
    "FILE.zip": "tests/formats/reproducer.1.zip",
    "yesterday.json": "tests/formats/bench.2.json",
    "today.json": "tests/formats/bench.2.json",
    "kernels": "tests/formats/tile-store.1",
}

# How each command starts that is not run here, and why. Their `tilewright` arguments are still parsed.
NOT_RUN = {
    "make demo": "builds for minutes. tests/cli runs the demo itself",
    "make test": "is what runs this test",
    "make install": "is part of `make test`",
    "make fuzz-parsers": "takes over an hour",
    "build/fuzzers/": "needs that build, and a finding",
    "pip install": "needs a package index. `make test-newest` installs a wheel",
    "pytest tests/gpu": "needs a GPU",
    "pytest tests/ptx": "is part of `make test`",
    "python tests/ptx/seed_errors.py": "builds for minutes",
    "tilewright doctor --self-test": "needs a GPU. tests/plugin runs its parts",
    "TILEWRIGHT_PLAN_FOR=sm_120 tilewright bench": "needs a GPU",
    "compute-sanitizer": "needs a GPU",
    "python benchmarks/repeats.py": "needs a GPU",
    "tilewright bench --rivals vendor": "needs a GPU",
    "python benchmarks/libraries.py": "needs a GPU",
    "python benchmarks/translate_corpus.py": "needs a checkout of other kernels",
    "tilewright conformance": "needs a GPU and a checkout of Triton",
    "tilewright compare": "needs a GPU",
    "tilewright explain example.py --measure": "needs a GPU",
    "tilewright bench -o": "needs a GPU",
    "tilewright bench sweep": "needs a GPU",
    "tilewright bench serving": "needs a GPU, vLLM and SGLang",
    "tilewright bench mine.py": "needs a GPU. tests/bench runs that file on the CPU",
    "tilewright study": "takes minutes. tests/study runs parts of it",
    "TILEWRIGHT_TILE_RECORD=1 tilewright study": "takes minutes",
    "TILEWRIGHT=1 tilewright record --require native": "needs a GPU and a checkout of TritonBench",
}

# Commands that run with more arguments, mostly to take seconds and not minutes.
SHORTENED = {
    "tilewright bench --backends cpu": "--only swiglu",
    "tilewright bench --compare": "--only matmul",  # The sample's other case is excluded, which would fail.
    "tilewright fuzz": "--count 1 --jobs 1 --on cpu,passes",
}


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    with shell.own_fork_server():
        yield


def commands_of(*pages):
    return [command for block in blocks(*pages) for command in block.commands()]


def entry_for(command, table):
    return next((value for start, value in table.items() if command.startswith(start)), None)


def to_run(block):
    if block.language == "python":
        return ["python example.py"]
    return [
        f"{command} {entry_for(command, SHORTENED) or ''}".strip()
        for command in block.commands()
        if not entry_for(command, NOT_RUN)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(to_run, blocks(page)))], ids=lambda page: page.name
)
def test_the_examples_of(page, tmp_path):
    for name, source in STAND_INS.items():
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / name)
    for folder in ("benchmarks", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("TILE", "TRITON"))
    } | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "TRITON_CACHE_DIR": str(tmp_path / "cache"),
        "TRITON_DEFAULT_FP_FUSION": "1",  # Triton 3.9 warns unless this is set.
        "CUDA_VISIBLE_DEVICES": "",
        "CXX": f"{os.environ.get('CXX', 'c++')} -O0",
        "EDITOR": "sed -i s/16U/8U/",  # Changes a pitch in the emitted CUDA.
    }
    for block in filter(to_run, blocks(page)):
        if block.language == "python":
            # A fragment launches the reader's own kernel.
            start = "" if "import " in block.text else "import tilewright\nfrom train import *\n"
            (tmp_path / "example.py").write_text(start + block.text)
        status, output = shell.run(to_run(block), tmp_path, environment)
        assert status == 0 and "Warning:" not in output, f"{block.place}\n{output}"


def test_every_command_line_parses():
    found = [re.match(r"(?:\w+=\S+ )*tilewright ([^|]*)", command) for command in commands_of(*PAGES)]
    lines = [match[1] for match in found if match]
    assert lines
    for line in lines:
        make_parser().parse_args(shlex.split(line))


def test_the_targets_and_scripts_that_are_not_run_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for command in commands_of(*PAGES):
        if command.startswith("make "):
            assert {word for word in command.split()[1:] if "=" not in word} <= set(targets), command
        for script in re.findall(r"benchmarks/\w+\.py", command):
            assert (ROOT / script).exists(), command


def test_each_entry_of_the_tables_is_needed():
    commands = commands_of(*PAGES)
    assert [start for start in NOT_RUN | SHORTENED if not any(c.startswith(start) for c in commands)] == []


def test_no_block_escapes_by_its_language():
    """test_references.py checks `cpp` and `json`. A block with no language is output, or a synopsis."""
    assert {block.language for block in blocks(*PAGES)} <= {"sh", "console", "python", "cpp", "json", ""}


@pytest.mark.parametrize("command", ["tilewright inspect missing", "A=1 python failing.py", "false | cat"])
def test_a_failing_command_is_noticed(command, tmp_path):
    (tmp_path / "failing.py").write_text("import os\nassert os.environ['A'] != '1'")
    status, output = shell.run([command, "echo later"], tmp_path, os.environ)
    assert status != 0 and "later" not in output
