"""Say what is installed, what is missing and how to fix it."""

import argparse
import dataclasses
import importlib
import importlib.metadata
import importlib.util
import os
import shlex
import subprocess
import sys
from typing import Any, Literal

import tilewright
from tilewright import _settings, _versions
from tilewright._build_id import build_id
from tilewright._cli import output, self_test

_OLDEST = {"triton": _versions.OLDEST, "torch": _versions.OLDEST_TORCH}
_REINSTALL = "pip install --force-reinstall --no-deps .   (in Tilewright's source folder)"


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "absent", "broken"]
    """Only "broken" fails the command. A machine without a GPU is a supported one."""
    detail: str
    fix: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--patches", action="store_true", help="list each name that is replaced in a library")
    parser.add_argument(
        "--self-test", action="store_true", help="check and time native against stock Triton on this GPU"
    )
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.self_test:
        return self_test.run(arguments.json)
    checks = [_extension(), _package("triton"), _package("torch"), _plug_in(), _variables(), _host_compiler()]
    if checks[0].status == "ok":
        # The GPU before NVRTC: importing torch decides which NVRTC is used.
        checks += [_driver(), _gpu(), _nvrtc(), _tileiras()]
    patches = _patches() if all(check.status == "ok" for check in checks[1:3]) else []
    checks.append(_summary_of(patches))
    working = {check.name for check in checks if check.status == "ok"}
    base = {"tilewright", "triton", "torch", "plug-in"}
    needs = {"cpu": base, "sim": base | {"c++"}, "native": base | {"driver", "gpu", "nvrtc"}}
    needs["tileir"] = base | {"tileiras"}
    backends = {name: needed <= working for name, needed in needs.items()}
    ok = all(check.status != "broken" for check in checks)
    if arguments.json:
        listed = [dataclasses.asdict(check) for check in checks]
        output.print_json({"ok": ok, "backends": backends, "checks": listed, "patches": patches})
    else:
        if arguments.patches:
            _show_patches(patches)
        _show(checks, backends)
    return output.SUCCESS if ok else output.FAILED


def _extension() -> Check:
    try:
        importlib.import_module("tilewright._C")
    except ImportError as error:
        return Check("tilewright", "broken", f"the extension module does not load: {error}", _REINSTALL)
    python = ".".join(map(str, sys.version_info[:3]))
    return Check("tilewright", "ok", f"{tilewright.__version__}, build {build_id()}, on Python {python}")


def _package(name: str) -> Check:
    oldest = "{}.{}".format(*_OLDEST[name])
    fix = f'pip install "{name}>={oldest}"'
    try:
        version = importlib.import_module(name).__version__
    except (ImportError, OSError) as error:
        return Check(name, "broken", f"it does not load: {error}", fix)
    if _versions.release(version) < _OLDEST[name]:
        return Check(name, "broken", f"{version} is installed, but {oldest} or later is needed", fix)
    if name == "triton" and not _versions.triton_is_known():
        return Check(name, "ok", f"{version}, which is later than any that was tested")
    return Check(name, "ok", str(version))


def _plug_in() -> Check:
    if "tilewright" not in importlib.metadata.entry_points(group="triton.backends").names:
        return Check("plug-in", "broken", "Triton cannot find it, so TILEWRIGHT does nothing", _REINSTALL)
    if os.environ.get("TRITON_BACKENDS_IN_TREE") == "1":
        return Check("plug-in", "broken", "Triton is told to skip plug-ins", "unset TRITON_BACKENDS_IN_TREE")
    if os.environ.get("TRITON_INTERPRET") == "1":
        return Check("plug-in", "broken", "Triton's interpreter runs every kernel", "unset TRITON_INTERPRET")
    return Check("plug-in", "ok", "registered with Triton")


def _variables() -> Check:
    requested = _settings.requested_backend()
    try:
        if requested is not None:
            _settings.check_requested(*requested)
        _settings.target()
        _settings.fallback("tileir")
        _settings.eager_variants()
        _settings.plan_for()
        _settings.untested_gpu()
        if _settings.option_rules():
            from tilewright._plugin import option_rules

            option_rules.rules()
    except tilewright.UserError as error:
        return Check("variables", "broken", str(error), "correct or unset that variable")
    if requested is None:
        return Check("variables", "ok", "TILEWRIGHT is not set; set it to 1 to turn Tilewright on")
    return Check("variables", "ok", f"TILEWRIGHT={requested[1]}")


def _patches() -> list[dict[str, Any]]:
    """Probes the names in each library that is installed."""
    from tilewright._plugin.patches import FEATURES, dotted

    return [
        {
            "name": dotted(name),
            "feature": feature.title,
            "complaint": feature.complaints.get(name),
            "off": feature.why_off(),
        }
        for feature in FEATURES
        for name in feature.names
        if importlib.util.find_spec(name.partition(".")[0]) is not None
    ]


def _summary_of(patches: list[dict[str, Any]]) -> Check:
    if off := dict.fromkeys(patch["off"] for patch in patches if patch["off"]):
        return Check(
            "patches", "absent", "\n".join(off), "install releases that this Tilewright was tested with"
        )
    count = len({patch["name"] for patch in patches})
    return Check("patches", "ok", f"{count} names in other libraries pass their probes. --patches lists them")


def _show_patches(patches: list[dict[str, Any]]) -> None:
    width = max((len(patch["feature"]) for patch in patches), default=0)
    for patch in patches:
        complaint = f": {patch['complaint']}" if patch["complaint"] else ""
        print(f"{'off' if patch['off'] else 'on':4}{patch['feature']:{width + 2}}{patch['name']}{complaint}")
    print()


def _host_compiler() -> Check:
    compiler = os.environ.get("CXX") or "c++"
    try:
        answer = subprocess.run(
            [*shlex.split(compiler), "--version"], capture_output=True, text=True, check=True
        )
    except (OSError, ValueError, subprocess.CalledProcessError):
        fix = "sudo apt-get install g++   (or set CXX to a C++20 compiler)"
        return Check("c++", "absent", f"`{compiler}` does not run; the sim backend needs it", fix)
    return Check("c++", "ok", answer.stdout.partition("\n")[0])


def _driver() -> Check:
    from tilewright import _C

    try:
        version = _C.driver_version()
    except tilewright.UserError:
        fix = "install NVIDIA's driver, e.g. sudo ubuntu-drivers install"
        return Check("driver", "absent", "no driver for CUDA 12 or later; the native backend needs one", fix)
    return Check("driver", "ok", f"for CUDA {version // 1000}.{version % 1000 // 10}")


def _gpu() -> Check:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available():
        if torch is not None and torch.version.cuda is None:
            fix = "pip install --force-reinstall torch"
            return Check("gpu", "absent", "this torch was built without CUDA", fix)
        return Check("gpu", "absent", "torch sees none; the cpu and sim backends need none")
    from tilewright._plugin.untested_gpus import why_untested

    major, minor = torch.cuda.get_device_capability()
    card = f"{torch.cuda.get_device_name()} (sm_{major}{minor})"
    if major < 8:
        return Check("gpu", "absent", f"{card}; the native backend needs sm_80 or later")
    if why := why_untested(10 * major + minor):
        detail = f"{card}; stock Triton takes kernels from native until the self-test has passed: {why}"
        return Check("gpu", "absent", detail, "tilewright doctor --self-test")
    return Check("gpu", "ok", card)


def _nvrtc() -> Check:
    from tilewright._nvrtc import nvrtc

    try:
        major, minor = nvrtc().version
    except tilewright.UserError:
        fix = 'pip install "nvidia-cuda-nvrtc>=13,<14"'
        return Check("nvrtc", "broken", "not found; compiling for a GPU needs it", fix)
    return Check("nvrtc", "ok", f"{major}.{minor}, from {nvrtc().path}")


def _tileiras() -> Check:
    from tilewright._tileir import assembler

    fix = "pip install 'tilewright[tileir]'"
    try:
        found = assembler.find()
    except tilewright.UserError as error:
        return Check("tileiras", "broken", str(error), "correct or unset that variable")
    if found is None or found.version < (13, 2):
        return Check("tileiras", "absent", f"{found or 'not found'}; the tileir backend needs 13.3", fix)
    return Check("tileiras", "ok", f"{found}, from {found.path}")


def _show(checks: list[Check], backends: dict[str, bool]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    colours = {"ok": "green", "absent": "yellow", "broken": "bold red"}
    table = Table(box=None, show_header=False, pad_edge=False)
    for _ in range(3):
        table.add_column(overflow="fold")
    for check in checks:
        detail = Text(check.detail)
        if check.fix:
            detail.append(f"\nfix: {check.fix}", style="cyan")
        table.add_row(Text(check.status, style=colours[check.status]), Text(check.name, style="bold"), detail)
    console = Console(highlight=False)
    console.print(table)
    ready = ", ".join(name for name, works in backends.items() if works) or "none"
    console.print(f"\nBackends ready here: [bold]{ready}[/bold]")
