"""Run passes on a kernel and print its tile IR."""

import argparse

from tilewright._cli import output
from tilewright._cli.kernel_file import display_name, read_kernel
from tilewright._cli.native_arguments import add_native_arguments, native_options
from tilewright._errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_native_arguments(parser)
    parser.add_argument(
        "--pass",
        dest="passes",
        action="append",
        default=[],
        metavar="NAME",
        help="may be repeated; with none, the kernel is only verified and printed",
    )
    parser.add_argument("--locations", action="store_true", help="print each op's source location")


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _C

    known = _C.pass_names()
    for name in arguments.passes:
        if name not in known:
            raise UserError(f"there is no pass {name!r}. Use one of: {', '.join(dict.fromkeys(known))}")
    options = native_options(arguments)
    ir = read_kernel(arguments.file)
    ir = _C.run_passes(ir, display_name(arguments.file), arguments.passes, options, arguments.locations)
    output.write(ir, arguments.output)
    return output.SUCCESS
