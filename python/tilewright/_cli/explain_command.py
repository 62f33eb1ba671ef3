"""Predict each kernel's time, say what to change, and show what the compiler did. It needs no GPU."""

import argparse
import sys
from pathlib import Path
from typing import Any

import tilewright
from tilewright import _settings
from tilewright._cli import output
from tilewright._cli.kernel_file import display_name, read_kernel_and_text
from tilewright._cli.native_arguments import add_native_options, given_options
from tilewright._errors import UserError

Kernels = list[dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a script ending in .py; or TTIR or tile IR, where - is standard input"
    )
    parser.add_argument(
        "--html", metavar="PAGE", help="write one self-contained web page, and print its name"
    )
    output.add_json_argument(parser)
    script = parser.add_argument_group("for a script")
    script.add_argument("--kernel", metavar="NAME", help="explain only the kernel of this name")
    script.add_argument(
        "--all",
        action="store_true",
        help="report every kernel in full, and an autotuner's losing configs too",
    )
    script.add_argument(
        "--measure", action="store_true", help="also time each kernel on the GPU, and under stock Triton"
    )
    script.add_argument(
        "--no-launch", action="store_true", help="run no kernel, and skip the script's asserts"
    )
    script.add_argument(
        "--args", nargs=argparse.REMAINDER, default=[], help="all the rest goes to the script"
    )
    add_native_options(parser.add_argument_group("compiler options, which override a script's own"))


def run(arguments: argparse.Namespace) -> int:
    from tilewright._explain.wording import printable

    _check_page(arguments)
    if Path(arguments.file).suffix.lower() == ".py":
        kernels, script_error = _explain_script(arguments)
    else:
        kernels, script_error = _explain_kernel_file(arguments), None

    name = display_name(arguments.file)
    if kernels:
        _present(arguments, name, kernels, script_error)
    if problem := script_error or _nothing_to_show(name, kernels):
        raise UserError(printable(problem))
    return output.SUCCESS


def _check_page(arguments: argparse.Namespace) -> None:
    """Before the script runs, which may take long."""
    if arguments.html == "-" and arguments.json:
        raise UserError("--json takes standard output, so name a file for --html")
    if arguments.html in (None, "-"):
        return
    page, given = Path(arguments.html), Path(arguments.file)
    if page.is_dir() or not page.parent.is_dir():
        raise UserError(
            f"cannot write to {display_name(arguments.html)!r}: name a file in a folder that exists"
        )
    if page.exists() and given.exists() and page.samefile(given):
        raise UserError(f"--html would overwrite the input, {display_name(arguments.file)}")


def _explain_kernel_file(arguments: argparse.Namespace) -> Kernels:
    from tilewright import _C
    from tilewright._explain.variant import Variant
    from tilewright._plugin.options import Options

    if arguments.kernel or arguments.all or arguments.measure or arguments.no_launch or arguments.args:
        raise UserError(
            "--kernel, --all, --measure, --no-launch and --args are for a script, whose name must end in .py"
        )
    given: dict[str, Any] = {"arch": f"sm{_settings.target()}", **given_options(arguments)}
    options = Options(**given)
    name = display_name(arguments.file)
    kernel, text = read_kernel_and_text(arguments.file)
    prepared = _C.prepare(kernel, name)
    variant = Variant.of(_C.kernel_name(prepared, name), options)
    variant.compile(prepared, options)
    return [variant.describe(name, text)]


def _explain_script(arguments: argparse.Namespace) -> tuple[Kernels, str | None]:
    """Also gives the reason if the script stopped early. What it had launched by then is still explained."""
    script = Path(arguments.file).absolute()
    if not script.is_file():
        raise UserError(f"cannot read {display_name(arguments.file)}: there is no such file")

    from tilewright._explain.launches import Request, Watcher
    from tilewright._explain.script import run_script
    from tilewright._plugin.selection import has_gpu

    overrides = given_options(arguments)
    if arguments.measure and (arguments.no_launch or overrides):
        raise UserError(
            "--measure times the script's own launches, so it takes no --no-launch or compiler option"
        )
    if arguments.measure and not has_gpu():
        raise UserError("--measure needs a GPU, and torch sees none. Without it, the times are predicted")
    watcher = Watcher(
        Request(overrides, arguments.kernel, not arguments.no_launch, arguments.measure, arguments.all)
    )
    with tilewright.backend("native" if has_gpu() else "cpu"), watcher.watching():
        script_error = run_script(
            script, arguments.args, on_cpu=not has_gpu(), checks=not arguments.no_launch
        )

    if watcher.names and arguments.kernel not in (None, *watcher.names) and not script_error:
        names = ", ".join(dict.fromkeys(watcher.names))
        raise UserError(f"the script launched no kernel named {arguments.kernel!r}, only: {names}")
    costliest_first = sorted(watcher.variants, key=lambda variant: -variant.microseconds)
    return [variant.describe() for variant in costliest_first], script_error


def _present(arguments: argparse.Namespace, name: str, kernels: Kernels, script_error: str | None) -> None:
    if arguments.json:
        output.print_json({"input": name, "script_error": script_error, "kernels": kernels})
    if arguments.html is not None:
        from tilewright._explain import page

        output.write(page.render(Path(name).name, kernels, script_error), arguments.html)
        if arguments.html != "-":
            print(f"Wrote {display_name(arguments.html)}", file=sys.stderr)
    elif not arguments.json:
        from tilewright._explain import terminal, wording

        terminal.show(kernels, len(kernels) if arguments.all or arguments.kernel else wording.FULL_REPORTS)


def _nothing_to_show(name: str, kernels: Kernels) -> str | None:
    """One config that does not fit is no failure, since an autotuner skips it. A kernel with no other is."""
    if not kernels:
        return f"{name}: the script launched no Triton kernel"
    usable = {k["name"] for k in kernels if not k["refusal"] or "tw_backend" in k["options"]}
    return next((f"{k['name']}: {k['refusal']}" for k in kernels if k["name"] not in usable), None)
