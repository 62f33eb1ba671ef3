"""Translate cuTile Python kernels to cuTile.jl."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright._cli import output
from tilewright._cli.check_arguments import add_check_arguments, signatures_of, summary_of
from tilewright._errors import UserError
from tilewright._files import display

if TYPE_CHECKING:
    from tilewright._translate.names import SourceFile
    from tilewright._translate.translation import Translation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="FILE.py|FOLDER")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="a .jl file, a folder, or - for standard output (default: beside each source)",
    )
    parser.add_argument("--force", action="store_true", help="overwrite files that exist")
    parser.add_argument("--check", action="store_true", help="run both versions on the CPU and compare them")
    add_check_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright._translate.files import write_all
    from tilewright._translate.translation import translate

    to_stdout = arguments.output == "-"
    if to_stdout and (arguments.json or arguments.source.is_dir()):
        raise UserError("-o - takes one file, and does not go with --json")
    signatures = signatures_of(arguments)
    translations = [(file, translate(file, signatures)) for file in _sources(arguments.source)]
    signatures.check_all_used()

    texts: dict[Path, str] = {}
    results = []
    for file, translation in translations:
        results += _finish(file, translation, arguments, texts)
    if to_stdout:
        output.write(next(iter(texts.values()), ""), "-")
    else:
        write_all(texts, arguments.force)

    messages = [result.pop("message") for result in results]
    if arguments.json:
        output.print_json({"kernels": results, "files": [str(path) for path in texts]})
    else:
        print(*messages, sep="\n", file=sys.stderr if to_stdout else sys.stdout)
    if any(result["refusal"] for result in results):
        return output.BAD_INPUT
    passed = all(result["check"]["status"] == "passed" for result in results if result["check"])
    return output.SUCCESS if passed else output.FAILED


def _sources(source: Path) -> "list[SourceFile]":
    from tilewright._translate.names import SourceFile

    if not source.is_dir():
        return [SourceFile(source)]
    paths = []
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "site-packages"]
        paths += [Path(folder, name) for name in names if name.endswith(".py")]
    # A file that never says "kernel" has none, and need not even parse.
    mentioning = (path for path in sorted(paths) if _may_have_kernels(path))
    files = [file for file in map(SourceFile, mentioning) if file.kernels]
    if not files:
        raise UserError(f"{display(source)}: no Python file in this folder has a @ct.kernel")
    return files


def _may_have_kernels(path: Path) -> bool:
    try:
        return b"kernel" in path.read_bytes().replace(b"\0", b"")
    except OSError:
        return True  # Reading it again gives the error.


def _target(file: "SourceFile", arguments: argparse.Namespace) -> Path:
    beside = file.path.with_suffix(".jl")
    if arguments.output in (None, "-"):
        return beside
    given = Path(arguments.output)
    if arguments.source.is_dir():
        return given / beside.relative_to(arguments.source)
    return given if given.suffix == ".jl" and not given.is_dir() else given / beside.name


def _finish(
    file: "SourceFile", translation: "Translation", arguments: argparse.Namespace, texts: dict[Path, str]
) -> list[dict[str, Any]]:
    """Checks a file's kernels if asked to, adds its outputs to `texts`, and gives each kernel's result."""
    from tilewright._translate.julia import JuliaFile
    from tilewright._translate.julia_tests import REFERENCE, julia_test_file, likely_cases

    target = _target(file, arguments)
    julia = JuliaFile(translation.julia, display(target))
    results, cases = [], {}
    for kernel in translation.kernels:
        name, line, report = kernel.definition.name, kernel.definition.node.lineno, None
        lines = [f"{note.file}:{note.line}: note: {note.text}" for note in kernel.notes]
        if kernel.refusal:
            lines = [f"{kernel.refusal.file}:{kernel.refusal.line}: {name} is refused: {kernel.refusal.text}"]
        else:
            lines.insert(
                0,
                f"{file.name}:{line}: {name} is in {'the output' if arguments.output == '-' else julia.name}",
            )
            if arguments.check:
                from tilewright._translate.check import Comparison

                report = Comparison(julia, kernel.julia_name).check(kernel, julia, arguments.seed)
                lines.append(f"    It {summary_of(report)}")
            cases[kernel.julia_name] = (report and report.cases) or likely_cases(
                kernel, julia, arguments.seed
            )
        results.append({
            "name": name,
            "file": file.name,
            "line": line,
            "output": None if kernel.refusal else julia.name,
            "refusal": kernel.refusal and kernel.refusal._asdict(),
            "notes": [note._asdict() for note in kernel.notes],
            "check": report and report.data(),
            "message": "\n".join(lines),
        })  # fmt: skip

    if translated := [kernel for kernel in translation.kernels if not kernel.refusal]:
        outputs = {
            target: translation.julia,
            target.with_name(f"test_{target.name}"): julia_test_file(
                display(Path(target.name)), translated, cases
            ),
        }
        for path, text in [
            *outputs.items(),
            (target.with_name(REFERENCE.name), REFERENCE.read_text("utf-8")),
        ]:
            if texts.setdefault(path, text) != text:
                raise UserError(
                    f"two outputs would both be {display(path)}. Rename {file.name}, or translate it alone"
                )
    return results
