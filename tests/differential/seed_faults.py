"""Measures the fuzzer: builds a copy of the compiler with faults in its passes, and looks for each in turn.

    python tests/differential/seed_faults.py FOLDER [FAULT...]

One build serves all, because the copy turns on the fault that a variable names.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Name: the file under src, its text, the faulty text if ON, and the executor that runs that pass's work.
FAULTS = {
    "no-alias-guard": (
        "analysis/effects.cpp",
        "if (x == y) return std::nullopt;",
        "if (x == y) return std::nullopt; if (ON) continue;",
        "sim",
    ),
    "live-lanes-taken-for-dead": (
        "views/views.cpp",
        "if (dead) {",
        "if (dead || ON) { if (dead)",
        "passes",
    ),
    "no-stride-guard": (
        "views/view_guards.cpp",
        "multiple(axis.stride * bytes_,",
        "if (!ON) multiple(axis.stride * bytes_,",
        "sim",
    ),
    "no-wrap-guard": (
        "views/view_guards.cpp",
        "for (const Fit& fit : view_.fits)",
        "if (!ON) for (const Fit& fit : view_.fits)",
        "passes",
    ),
    "no-sign-guard": (
        "passes/assume_unsigned.cpp",
        "for (const ExprId range :",
        "if (!ON) for (const ExprId range :",
        "passes",
    ),
    "mask-test-off-by-one": (
        "passes/mask_test.cpp",
        '== wanted ? "slt"',
        '== wanted && !ON ? "slt"',
        "passes",
    ),
    "chunk-past-the-row": (
        "passes/chunk_rows.cpp",
        "if (aligns_ && place != Place::Plain)",
        "if (aligns_ && place != Place::Plain && !ON)",
        "passes",
    ),
    "wrong-swizzle": (
        "layout/hardware_layouts.cpp",
        "std::max(0, row_bytes - 16)",
        "ON && row_bytes == 64 ? 16 : std::max(0, row_bytes - 16)",
        "sim",
    ),
    "early-release": ("lower/place_waits.cpp", "&& hold_back(*op)", "&& !ON && hold_back(*op)", "sim"),
    "lax-wait": ("lower/place_waits.cpp", "std::ssize(dots)", "std::ssize(dots) + ON", "sim"),
    "no-barrier-between-iterations": ("lower/order_memory.cpp", "round < 2;", "round < 2 - ON;", "sim"),
    "rotates-an-empty-loop": (
        "lower/expand_loops.cpp",
        'runs = outside.compare("slt",',
        'runs = outside.compare(ON ? "sle" : "slt",',
        "sim",
    ),
    "undrained-store": (
        "lower/defer_store.cpp",
        "at(Builder::after(loop))",
        "if (!ON) at(Builder::after(loop))",
        "sim",
    ),
    "lost-token": (
        "tileir/tokens.cpp",
        "if (!first.writes && !second.writes)",
        "if (!first.writes && (ON || !second.writes))",
        "tileir",
    ),
    "toolchain-fuses": (
        "sim/build_library.cpp",
        'command.insert(command.end(), {"-I",',
        'if (ON) command.insert(command.end(), {"-ffp-contract=fast", "-fexpensive-optimizations", "-mfma"});'
        'command.insert(command.end(), {"-I",',
        "sim",
    ),
    "variant-reorders-sums": (
        "search.cpp",
        "if (!has_sums(kernel))",
        "if (ON || !has_sums(kernel))",
        "passes",
    ),
    "variant-changes-layouts": (
        "search.cpp",
        "const Decisions& first = found.best.decisions;",
        "Decisions& first = found.best.decisions; if (ON && !is_first) first.sums.layouts.clear();",
        "sim",
    ),
    "hoisted-division": ("passes/simplify.cpp", "make_total(*op);", "if (!ON) make_total(*op);", "sim"),
    "hoisted-load": ("ir/ir.cpp", 'return op.text("code")', 'return ON || op.text("code")', "cpu"),
    "unclamped-shift": ("cuda/emit_elementwise.cpp", "if (known >= 0 &&", "if (ON || known >= 0 &&", "sim"),
    "deleted-load-is-kept": (
        "pipeline.cpp",
        "std::erase_if(c.loads,",
        "if (!ON) std::erase_if(c.loads,",
        "passes",
    ),
}
# The other places that a fault changes.
MORE = {
    "toolchain-fuses": (
        "pipeline.cpp",
        "if (c.decisions.options.fuse)",
        "if (c.decisions.options.fuse && !ON)",
    )
}


def build(folder, faults=FAULTS | MORE):
    for name in ("src", "cmake", "python"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    for name, (file, text, faulty, *_) in faults.items():
        source = (folder / "src" / file).read_text()
        if source.count(text) != 1:
            sys.exit(f"{name} is out of date: src/{file} has `{text}` {source.count(text)} times")
        switch = f'(std::string_view(std::getenv("SEEDED_FAULT")) == "{name}")'
        faulty_source = source.replace(text, faulty.replace("ON", switch))
        (folder / "src" / file).write_text(f"#include <cstdlib>\n#include <string_view>\n{faulty_source}")
    settings = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DTILEWRIGHT_PYTHON=ON",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    subprocess.run(
        ["cmake", "-S", ".", "-B", "build/cmake", "-G", "Ninja", *settings], cwd=folder, check=True
    )
    subprocess.run(["cmake", "--build", "build/cmake", "--target", "_C"], cwd=folder, check=True)
    for extension in (folder / "build/cmake").glob("_C.*.so"):
        shutil.copy(extension, folder / "python/tilewright")


def search(faults, kernels):
    """A failure counts only if the same kernel passes without the fault."""
    from tilewright._fuzz.choices import Choices
    from tilewright._fuzz.compilation import Compilation
    from tilewright._fuzz.executors import run
    from tilewright._fuzz.generate import generate

    def code_of(case, ir):
        compilation = Compilation(case)
        compilation.unoptimized = ir
        try:
            return [(x.program.cuda, x.program.plan["tensor_maps"]) for x in compilation.variants]
        except Exception as error:
            return str(error)

    def look(fault, case, ir, sound):
        """Exits with 1 at a failure."""
        os.environ["SEEDED_FAULT"] = fault
        executors = [FAULTS[fault][3]]
        # Only to save time: the same code gives the same result.
        if executors == ["tileir"] or code_of(case, ir) != sound:
            for failure in run(case, executors).failures:
                print(f"  {failure.kind}: {failure.message[:150]}", flush=True)
                sys.exit(1)

    os.environ["SEEDED_FAULT"] = "none"
    for seed in range(kernels):
        case = generate(Choices(seed)).case
        ir = Compilation(case).unoptimized
        sound = code_of(case, ir)
        for fault in list(faults):
            # In a process of its own, since a fault may crash the compiler.
            child = multiprocessing.get_context("fork").Process(target=look, args=(fault, case, ir, sound))
            child.start()
            child.join()
            if child.exitcode and not run(case, [FAULTS[fault][3]]).failures:
                print(
                    f"{fault}: {'crashed on' if child.exitcode < 0 else 'found by'} kernel {seed + 1}",
                    flush=True,
                )
                faults.remove(fault)
        if not faults:
            return
    sys.exit(f"{kernels} kernels missed {', '.join(faults)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("faults", nargs="*", default=list(FAULTS))
    parser.add_argument("--built", action="store_true", help="FOLDER already holds the copy")
    parser.add_argument("--kernels", type=int, default=2000, help="give up after this many")
    arguments = parser.parse_args()
    if not arguments.built:
        build(arguments.folder)
    # An editable install's finder comes before the path, and would give the sound compiler.
    sys.meta_path = [finder for finder in sys.meta_path if "tilewright" not in type(finder).__module__]
    sys.path.insert(0, str(arguments.folder / "python"))
    search(arguments.faults, arguments.kernels)
