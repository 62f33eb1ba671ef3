"""`compile --emit c`."""

import re
from pathlib import Path
from typing import Any

from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._export import source, variants
from tilewright._plugin.options import Options


def emit(ir: str, file: str, options: Options, out: str) -> dict[str, Any]:
    """Writes both files, and gives what --json reports besides. `ir` is not yet prepared."""
    if out == "-":
        raise UserError("--emit c writes two files. Name them with -o NAME, for NAME.h and NAME.cpp")
    path = Path(out)
    name = path.stem if path.suffix in (".h", ".c", ".cc", ".cpp") else path.name
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise UserError(f"-o: the names of the C functions start with {name!r}, so it must be an identifier")
    files = [path.with_name(f"{name}.h"), path.with_name(f"{name}.cpp")]
    compiled = variants.compile_all(ir, file, options)
    for text, each in zip(source.files_of(name, files[0].name, ir, options.sm, compiled), files, strict=True):
        output.write(text, str(each))
    return {
        "files": [str(each) for each in files],
        "variants": [
            {
                "divisors": specialization.divisors,
                "denied": variant.key,
                "launch": variant.plan,
                **{name: variant.report[f"tw_{name}"] for name in ("registers", "spill_bytes")},
            }
            for specialization in compiled
            for variant in specialization.variants
        ],
    }
