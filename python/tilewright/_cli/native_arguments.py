"""The arguments that `compile`, `opt` and `explain` share."""

import argparse
from typing import TYPE_CHECKING, Any

from tilewright import _settings
from tilewright._techniques import TECHNIQUES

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
    add_native_options(parser)


def add_native_options(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--target", metavar="GPU", help="default: TILEWRIGHT_TARGET, or sm_90")
    parser.add_argument("--num-warps", type=int, choices=(1, 2, 4, 8, 16, 32), help="default: 4")
    parser.add_argument("--num-stages", type=_stage_count, metavar="N", help="default: 3")
    parser.add_argument(
        "--deny",
        action="append",
        default=[],
        metavar="ASSUMPTION",
        help="compile the variant that does not assume this; may be repeated",
    )
    for name in TECHNIQUES:
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=f"as the option tw_{name}")


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that the command line sets, under the names that a launch would use."""
    options = {f"tw_{name}": getattr(arguments, name) for name in TECHNIQUES}
    options |= {"num_warps": arguments.num_warps, "num_stages": arguments.num_stages}
    if arguments.target is not None:
        options["arch"] = f"sm{_settings.parse_target(arguments.target, '--target')}"
    if arguments.deny:
        options["tw_denied"] = ",".join(arguments.deny)
    return {name: value for name, value in options.items() if value is not None}


def native_options(arguments: argparse.Namespace) -> "_C.NativeOptions":
    from tilewright import _C

    options = _C.NativeOptions()
    given = arguments.target
    options.sm = _settings.target() if given is None else _settings.parse_target(given, "--target")
    options.denied = {name for names in arguments.deny for name in names.split(",")}
    for name in ("num_warps", "num_stages", *TECHNIQUES):
        if getattr(arguments, name) is not None:
            setattr(options, name, getattr(arguments, name))
    return options
