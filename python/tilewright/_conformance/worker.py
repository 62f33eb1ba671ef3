"""One worker process. It sends the names of all cases, then runs each case that it is sent."""

import os
import sys
import time
import traceback
import types
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import pytest
import torch
from triton.compiler.compiler import IRSource
from triton.runtime.errors import OutOfResources

import tilewright
from tilewright import _settings
from tilewright._conformance import inspections
from tilewright._conformance.results import FAILURES, Result

_MESSAGE_LENGTH = 600


class _NotApplicableError(Exception):
    pass


def serve(backend: str, checkout: Path, files: Sequence[Path], pipe: Connection) -> None:
    on_host = backend in _settings.HOST_BACKENDS or (backend == "tileir" and not torch.cuda.is_available())
    if on_host:
        _pretend_to_have_a_gpu()
    elif not torch.cuda.is_available():
        sys.exit(f"the {backend} backend needs a GPU, and torch sees none")
    if backend != _settings.STOCK:
        _exclude_lower_ir()
    sys.meta_path.insert(0, inspections.Finder(files))
    options = ["-c", os.devnull, f"--rootdir={checkout}", f"--confcutdir={checkout}", "-qs", "--tb=no"]
    options += ["--assert=plain", "--device=cpu" if on_host else "--device=cuda"]
    for unused in ("cacheprovider", "faulthandler", "warnings", "logging", "unraisableexception"):
        options += ["-p", f"no:{unused}"]
    pytest.main([*options, *map(str, files)], plugins=[_Plugin(pipe, on_host)])


def _pretend_to_have_a_gpu() -> None:
    """The tests ask which GPU they are on, even when their tensors are on the CPU."""
    major, minor = divmod(_settings.target(), 10)
    properties = types.SimpleNamespace(major=major, minor=minor, multi_processor_count=2, name="no GPU")

    def use_gpu(*_: object) -> NoReturn:
        raise _NotApplicableError("it uses the GPU through torch")

    torch.cuda.get_device_capability = lambda *_: (major, minor)
    torch.cuda.get_device_properties = lambda *_: properties
    torch.cuda.get_device_name = lambda *_: properties.name
    torch.cuda.synchronize = lambda *_: None
    torch.cuda._lazy_init = torch.cuda._exchange_device = use_gpu


def _exclude_lower_ir() -> None:
    read = IRSource.__init__

    def read_only_ttir(source: Any, path: str, *rest: Any, **named: Any) -> None:
        if (suffix := Path(path).suffix) != ".ttir":
            raise _NotApplicableError(f"it compiles a {suffix} file, which is stock Triton's own IR")
        read(source, path, *rest, **named)

    IRSource.__init__ = read_only_ttir


class _Plugin:
    def __init__(self, pipe: Connection, on_host: bool) -> None:
        self._pipe = pipe
        self._on_host = on_host
        self._verdict: tuple[str, str] | None = None
        self._unreadable: dict[str, Result] = {}
        """A file that cannot be imported counts as one failed case."""

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: Any) -> None:
        if isinstance(node, pytest.Collector):
            error = call.excinfo.value.__cause__ or call.excinfo.value
            self._unreadable[f"{node.name}::(import)"] = Result("crashed", f"{type(error).__name__}: {error}")

    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        items = {f"{item.path.name}::{item.nodeid.partition('::')[2]}": item for item in session.items}
        self._pipe.send([*items, *self._unreadable])
        while True:
            try:
                case = self._pipe.recv()
            except EOFError:
                os._exit(0)
            self._pipe.send(self._run(items[case]) if case in items else (self._unreadable[case], True))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, Any]:
        report = yield
        if self._verdict is None and call.excinfo is not None:
            error = call.excinfo.value
            self._verdict = ("skipped", str(error)) if report.skipped else _judge(error, item.path)
        return report

    def _run(self, item: pytest.Item) -> tuple[Result, bool]:
        """Also tells whether this process can go on."""
        if self._on_host and "device" in getattr(getattr(item, "callspec", None), "params", ()):
            return Result("not_applicable", "it tests which devices a GPU kernel can reach"), True
        os.ftruncate(1, 0)
        inspections.unmet.clear()
        self._verdict = None
        start = time.perf_counter()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        sys.last_value = sys.last_traceback = None  # They hold the failed test's tensors.
        outcome, message = self._verdict or ("passed", "")
        if inspections.unmet and outcome not in FAILURES:
            outcome, message = "not_applicable", f"it reads stock Triton's code: {inspections.unmet[0]}"
        fault = None if self._on_host else _gpu_fault()
        if fault is not None:
            outcome, message = "crashed", fault
        message = " ".join(message.split())[:_MESSAGE_LENGTH]
        return Result(outcome, message, round(time.perf_counter() - start, 2)), fault is None


def _gpu_fault() -> str | None:
    """A kernel's fault shows late, and every later CUDA call of the process fails."""
    try:
        torch.cuda.synchronize()
        if torch.cuda.memory_reserved() > 2**31:
            torch.cuda.empty_cache()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def _judge(error: BaseException, file: Path) -> tuple[str, str]:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, _NotApplicableError):
            return "not_applicable", str(cause)
        if isinstance(cause, tilewright.UnsupportedError | OutOfResources):
            return "refused", str(cause).replace(f"{file.parent}/", "")
        if isinstance(cause, tilewright.Error):
            outcome = "wrong" if isinstance(cause, tilewright.KernelFaultError) else "crashed"
            return outcome, f"{type(cause).__name__}: {cause}".replace(f"{file.parent}/", "")
        cause = cause.__cause__ or cause.__context__
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    place = f"{file.name}:{frames[-1].lineno}: " if frames else ""
    said = str(error) or (frames[-1].line if frames else "")
    checked = isinstance(error, AssertionError | pytest.fail.Exception)
    return "wrong" if checked else "crashed", f"{place}{type(error).__name__}: {said}"
