"""A program that turns custom TTIR into the generic form: `python -m MODULE INPUT OUTPUT`.

INPUT is a scratch copy, which it respells in place.
"""

import sys
from pathlib import Path

from triton._C.libtriton import ir, nvidia

from tilewright import _ttir
from tilewright._older_ttir import respell


def main(given: str, generic: str) -> None:
    Path(given).write_text(respell(Path(given).read_text(encoding="utf-8")), encoding="utf-8")
    context = ir.context()
    ir.load_dialects(context)
    nvidia.load_dialects(context)
    module = ir.parse_mlir_module(given, context)
    module.context = context
    if not module.get_entry_func_name():
        sys.exit("error: the module has no public function")
    Path(generic).write_text(_ttir.generic_text(_ttir.clean_up(module)), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
