"""The arguments that `compile` and `opt` share."""

import argparse
from typing import TYPE_CHECKING

from tilewright import _settings

if TYPE_CHECKING:
    from tilewright import _C


def _stage_count(text: str) -> int:
    if not text.isdecimal() or int(text) > 64:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 64")
    return int(text)


def add_native_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="TTIR, custom or generic, or tile IR; - is standard input"
    )
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="default: standard output")
    parser.add_argument("--target", metavar="GPU", help="default: TILEWRIGHT_TARGET, or sm_90")
    parser.add_argument("--num-warps", type=int, choices=(1, 2, 4, 8, 16, 32), default=4, help="default: 4")
    parser.add_argument("--num-stages", type=_stage_count, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--deny",
        action="append",
        default=[],
        metavar="ASSUMPTION",
        help="compile the variant that does not assume this; may be repeated",
    )
    for name in _settings.TECHNIQUES:
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=f"as the option tw_{name}")


def native_options(arguments: argparse.Namespace) -> "_C.NativeOptions":
    from tilewright import _C

    options = _C.NativeOptions()
    given = arguments.target
    options.sm = _settings.target() if given is None else _settings.parse_target(given, "--target")
    options.num_warps = arguments.num_warps
    options.num_stages = arguments.num_stages
    options.denied = {name for names in arguments.deny for name in names.split(",")}
    for name in _settings.TECHNIQUES:
        setattr(options, name, getattr(arguments, name))
    return options
