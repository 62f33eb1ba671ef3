"""Run the tests of a Triton checkout on a backend."""

import argparse
import contextlib
import importlib.util
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from tilewright import _settings
from tilewright._cli import output
from tilewright._conformance.results import FAILURES, Results, function_of
from tilewright._errors import UserError

_FOLDER = "python/test/unit/language"
_TOPICS = "core standard random block_pointer conversions tuple libdevice matmul tensor_descriptor"
_SAVE_SECONDS = 3


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkout", type=Path, metavar="CHECKOUT", help="Triton's source, at the installed version")
    add("--backend", required=True, help="triton is stock Triton")
    add(
        "--jobs", type=_positive, default=len(os.sched_getaffinity(0)), metavar="N", help="default: all cores"
    )
    add("--files", nargs="+", metavar="FILE", help=f"files in {_FOLDER}, or paths in the checkout")
    add("--match", nargs="+", default=[""], metavar="TEXT", help="only cases with one of these in their name")
    add("--sample", type=_positive, metavar="N", help="only N cases: one of each test, then any")
    add("--seed", type=int, default=0, metavar="S", help="decides the order and the sample; default: 0")
    add("--only-failed-in", type=Path, metavar="RESULT", help="only cases that failed in that --json file")
    add("--timeout", type=_positive, default=120, metavar="S", help="seconds for one case; default: 120")
    add("--json", type=Path, metavar="FILE", help="keep every case's result there, as the run goes")


def run(arguments: argparse.Namespace) -> int:
    from tilewright._conformance.runner import run_cases

    if importlib.util.find_spec("pytest") is None:
        raise UserError("Triton's tests need pytest: run `pip install pytest`")
    results = Results(_settings.check_backend(arguments.backend, "--backend"))
    checkout = arguments.checkout.resolve()
    files = _find_files(checkout, arguments.files)
    if arguments.only_failed_in is not None:
        results.earlier = Results.load(arguments.only_failed_in)
        if arguments.json is not None and arguments.json.resolve() == arguments.only_failed_in.resolve():
            raise UserError(f"--json would overwrite {arguments.json}, which --only-failed-in reads")

    def save() -> None:
        if arguments.json is not None:
            results.save(arguments.json)

    def choose(cases: list[str]) -> list[str]:
        chosen = _choose(cases, arguments, results.earlier)
        results.chosen = len(chosen)
        save()
        return chosen

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tilewright-", ignore_cleanup_errors=True) as folder:
        scratch, jobs, timeout = Path(folder), arguments.jobs, arguments.timeout
        _set_environment(results.backend, scratch)
        finished = run_cases(
            results.backend, checkout, files, choose, jobs=jobs, timeout=timeout, scratch=scratch
        )
        saved = time.monotonic()
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(finished):
            for case, result in finished:
                results.cases[case] = result
                if time.monotonic() > saved + _SAVE_SECONDS:
                    save()
                    saved = time.monotonic()
                    if sys.stderr.isatty():
                        print(f"{len(results.cases)} of {results.chosen}", end="\r", file=sys.stderr)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends it twice.
        save()
        _print_summary(results)
    return output.FAILED if results.failures() or len(results.cases) < results.chosen else output.SUCCESS


def _find_files(checkout: Path, names: list[str] | None) -> list[Path]:
    folder = checkout / _FOLDER
    if not folder.is_dir():
        raise UserError(f"{checkout} is not a checkout of Triton: it has no {_FOLDER}")
    if names is None:  # Later releases have dropped some.
        return [file for topic in _TOPICS.split() if (file := folder / f"test_{topic}.py").exists()]
    files = [checkout / name if "/" in name else (folder / name).with_suffix(".py") for name in names]
    for file in files:
        if not file.is_file():
            raise UserError(f"there is no file {file}")
    return files


def _set_environment(backend: str, scratch: Path) -> None:
    """For the workers. Some tests list their cases from sets, hence the hash seed."""
    os.environ.update(
        TILEWRIGHT="0" if backend == _settings.STOCK else backend,
        TILEWRIGHT_FALLBACK="0",
        PYTHONHASHSEED="0",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        OMP_NUM_THREADS="1",
    )
    os.environ.setdefault("TRITON_CACHE_DIR", str(scratch / "cache"))
    if backend in _settings.HOST_BACKENDS:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _choose(cases: list[str], arguments: argparse.Namespace, earlier: Results | None) -> list[str]:
    """Shuffled, with one case of each test first, so that a sample or a run cut short covers them all."""
    cases = sorted(case for case in cases if any(text in case for text in arguments.match))
    if not cases:
        raise UserError("those files and --match leave no case to run")
    if earlier is not None:
        cases = sorted(set(cases) & set(earlier.failures()))
    random.Random(arguments.seed).shuffle(cases)
    one_of_each = {function_of(case): case for case in cases}.values()
    return list(dict.fromkeys([*one_of_each, *cases]))[: arguments.sample]


def _print_summary(results: Results) -> None:
    counts = results.counts()
    for outcome in ("not_applicable", *FAILURES):
        if counts[outcome]:
            print(f"{outcome.replace('_', ' ').capitalize()}:")
        for cases in results.causes(outcome):
            print(f"{len(cases):7}  {results.cases[cases[0]].message[:200]}\n         {cases[0]}")
    print(f"\n{results.backend}:", ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in counts.items()))
    if len(results.cases) < results.chosen:
        print(f"The run was cut short, after {len(results.cases)} of {results.chosen} cases.")
    if (versus := results.comparison()) is not None:
        print(
            f"{versus['backend']} passes {versus['share_of_stock']:.2%} of what stock passes: "
            f"{versus['passed']} passed, {versus['behind_stock']} behind, "
            f"and {versus['stock_fails_too']} that stock does not pass either."
        )
    sys.stdout.flush()
