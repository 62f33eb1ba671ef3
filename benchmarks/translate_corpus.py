"""Translates, validates and checks every cuTile Python kernel under a folder, and counts the outcomes.

python benchmarks/translate_corpus.py PATH/TO/cutile-python/samples
python benchmarks/translate_corpus.py PATH/TO/TileGym/src -o OUT
"""

import argparse
import collections
import contextlib
import gc
import io
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tilewright._cli.main import main as run_command
from tilewright._translate.check import Comparison
from tilewright._translate.julia import JuliaFile
from tilewright._translate.names import SourceFile
from tilewright._translate.translation import translate

PARSE = """
bad = filter(path -> occursin(r"Expr\\(:(error|incomplete)", string(Meta.parseall(read(path, String)))), ARGS)
foreach(path -> println("Julia cannot parse ", path), bad)
println("Julia parses ", length(ARGS) - length(bad), " of ", length(ARGS), " files")
exit(!isempty(bad))
"""


def milliseconds(*arguments):
    """The CPU time of one whole command."""
    gc.collect()
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        run_command([str(argument) for argument in arguments])
    return 1000 * (time.process_time() - start)


def outcome_of(kernel, julia, options, counts):
    if kernel.refusal:
        return "refused", f"line {kernel.refusal.line}: {kernel.refusal.text}"
    if options.no_check:
        return "translated", ""
    report = Comparison(julia, kernel.julia_name).check(kernel, julia, options.seed)
    if report.status == "passed":
        counts["passed with ragged sizes"] += any(case.style.sizes == "ragged" for case in report.cases)
        counts["passed with several dtypes"] += len({case.style.floats for case in report.cases}) > 1
        counts[f"passed through {report.front_end}"] += 1
    return report.status, report.reason + (f" with {report.cases[-1]}" if report.status == "failed" else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="keep the translations in this folder")
    parser.add_argument(
        "-k", nargs="+", default=[""], metavar="TEXT", help="only where FILE:KERNEL has one of these"
    )
    parser.add_argument("--no-check", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    counts, times, outputs = collections.Counter(), collections.defaultdict(list), []
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(options.checkout.rglob("*.py")):
            name = path.relative_to(options.checkout)
            if "templates" in name.parts or b".kernel" not in path.read_bytes():
                continue
            if not (file := SourceFile(path)).kernels:
                continue
            output = (options.output or Path(scratch)) / name.with_suffix(".jl")
            times["translate"].append(milliseconds("translate", path, "-o", output, "--force"))
            if output.exists():
                outputs.append(output)
                times["validate"].append(milliseconds("validate", output))
            translation = translate(file)
            julia = JuliaFile(translation.julia, str(output))
            for kernel in translation.kernels:
                label = f"{name}:{kernel.definition.name}"
                if not any(text in label for text in options.k):
                    continue
                status, detail = outcome_of(kernel, julia, options, counts)
                counts.update(["kernels", status])
                print(f"{status:10} {label} {detail}".rstrip(), flush=True)
                found = [] if kernel.refusal else julia.validate(kernel.julia_name)
                for error in [each for each in found if each.is_error][:1]:
                    counts["with an error from validate's guessed arguments"] += 1
                    print(f"{'':10} validate: line {error.line}: {error.message}")

        print(*(f"{count:5} {what}" for what, count in counts.items()), sep="\n")
        for step, each in times.items():
            print(f"{step}: median {statistics.median(each):.0f} ms of CPU a file, most {max(each):.0f} ms")
        if not shutil.which("julia"):
            print("Julia is not on the PATH, so its parser was not run")
        elif subprocess.run(["julia", "--startup-file=no", "-e", PARSE, *outputs], check=False).returncode:
            return 1
    return 1 if counts["failed"] or not counts["kernels"] else 0


if __name__ == "__main__":
    sys.exit(main())
