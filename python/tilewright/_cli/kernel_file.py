"""Reads a kernel from a file: TTIR in custom or generic form, Tile IR bytecode, or our own IR."""

import codecs
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tilewright._errors import UserError
from tilewright._files import display
from tilewright._limits import LARGEST_SOURCE, read_within

_COMMENTS = re.compile(r"^[ \t]*//.*$", re.MULTILINE)


def read_kernel(file: str) -> str:
    """Gives our IR, as text. `file` is "-" for standard input."""
    return read_kernel_and_text(file)[0]


def read_kernel_and_text(file: str) -> tuple[str, str]:
    """Also gives the file's own text, which is empty for bytecode."""
    from tilewright import _C

    name = display_name(file)
    data = read_within(None if file == "-" else file, LARGEST_SOURCE)
    if data.startswith(b"\x7f") or Path(file).suffix.lower() in (".tileir", ".tilebc"):
        return _C.read_bytecode(data, name), ""
    text = _decode(data, name)
    return _to_our_ir(text, name), text


def _to_our_ir(text: str, name: str) -> str:
    from tilewright import _C

    code = _COMMENTS.sub("", text).lstrip()
    if not code:
        raise UserError(f"{name}:1: the file holds no kernel")
    if code.startswith("kernel"):
        return text
    # Our reader knows other Triton versions' ops, so generic text does not go through this one's parser.
    if re.search(r'"builtin\.module"\s*\(', code):
        return _C.read_ttir(text, name)
    return _C.read_ttir(to_generic_form(text, name), f"{name} (in generic form)")


def display_name(file: str) -> str:
    return "<stdin>" if file == "-" else display(file)


def _decode(data: bytes, name: str) -> str:
    # PowerShell's `>` writes UTF-16.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}:{line}: this is not UTF-8 text") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{name}:{line}: this is not UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def to_generic_form(text: str, name: str) -> str:
    """In another process, because MLIR reports errors on stderr, and aborts on some malformed input."""
    with tempfile.TemporaryDirectory() as folder:
        given, generic = Path(folder, "given.ttir"), Path(folder, "generic.mlir")
        given.write_text(text, encoding="utf-8")
        command = [sys.executable, "-P", "-m", "tilewright._cli.triton_parser", str(given), str(generic)]
        parser = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if parser.returncode == 0:
            # Ops with no location of their own were given their place in the copy.
            quoted = name.replace("\\", "\\\\").replace('"', '\\"')
            return generic.read_text(encoding="utf-8").replace(str(given), quoted)
    raise UserError(_first_error(parser.stderr, str(given), name))


def _first_error(report: str, copy: str, name: str) -> str:
    for line in report.splitlines():
        place, found, message = line.partition("error: ")
        if not found:
            continue
        if here := re.search(re.escape(copy) + r'"?:(\d+)', place):
            return f"{name}:{here[1]}: {message}"
        # A verifier's error names the op's own location, which is in the user's Python.
        if source := re.search(r'"([^"]+)":(\d+)|^([^"\s]+):(\d+):\d+', place):
            return f"{source[1] or source[3]}:{source[2] or source[4]}: {message} (in {name})"
        return f"{name}:1: {message}"
    last_words = report.strip().splitlines()[-1:] or ["no message"]
    return f"{name}:1: Triton's parser could not read this file: {last_words[0].replace(copy, name)}"
