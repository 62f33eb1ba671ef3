"""Measures the fuzzer: builds a copy of the compiler with faults in its passes, and looks for each in turn.

    python tests/differential/seed_faults.py FOLDER [FAULT...]

One build serves all, because the copy turns on the fault that a variable names.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
KERNELS = 2000

# Name: the file under src, its text, the faulty text if ON, and the executor that runs that pass's work.
FAULTS = {
    "no-alias-guard": (
        "analysis/effects.cpp",
        "if (x == y) return std::nullopt;",
        "if (x == y) return std::nullopt; if (ON) continue;",
        "sim",
    ),
    "live-lanes-taken-for-dead": (
        "analysis/views.cpp",
        "if (dead) {",
        "if (dead || ON) { if (dead)",
        "passes",
    ),
    "no-stride-guard": (
        "passes/view_guards.cpp",
        "multiple(axis.stride * bytes,",
        "if (!ON) multiple(axis.stride * bytes,",
        "sim",
    ),
    "no-wrap-guard": (
        "passes/view_guards.cpp",
        "for (const Fit& fit : view_.fits)",
        "if (!ON) for (const Fit& fit : view_.fits)",
        "passes",
    ),
    "no-sign-guard": (
        "passes/assume_unsigned.cpp",
        "for (ExprId range :",
        "if (!ON) for (ExprId range :",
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
    "early-release": ("schedule/delay_waits.cpp", "&& hold_back(*op)", "&& !ON && hold_back(*op)", "sim"),
    "lax-wait": ("schedule/pipeline_dots.cpp", "int64_t{count}", "int64_t{count + ON}", "sim"),
    "no-barrier-between-iterations": ("schedule/order_memory.cpp", "round < 2;", "round < 2 - ON;", "sim"),
    "rotates-an-empty-loop": (
        "schedule/rotate_loops.cpp",
        'outside.compare("slt",',
        'outside.compare(ON ? "sle" : "slt",',
        "sim",
    ),
    "undrained-store": (
        "schedule/defer_store.cpp",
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
}


def build(folder):
    for name in ("src", "cmake", "python"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    for name, (file, text, faulty, _) in FAULTS.items():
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


def search(faults):
    """A failure counts only if the same kernel passes without the fault."""
    from tilewright._fuzz.choices import Choices
    from tilewright._fuzz.executors import _Run, run
    from tilewright._fuzz.generate import generate

    def under(fault, work, *arguments):
        os.environ["SEEDED_FAULT"] = fault
        return work(*arguments)

    def native_code(case, prepared):
        compilation = _Run(case)
        compilation.prepared = prepared
        try:
            return compilation.variant[0].cuda, compilation.variant[0].plan["tensor_maps"]
        except Exception as error:
            return str(error)

    os.environ["CXX"] = f"{os.environ.get('CXX') or 'c++'} -O0"
    for seed in range(KERNELS):
        case = generate(Choices(seed)).case
        prepared = under("none", getattr, _Run(case), "prepared")
        sound = under("none", native_code, case, prepared)
        for fault in list(faults):
            executors = [FAULTS[fault][3]]
            # Only to save time: the same code gives the same result.
            if executors != ["tileir"] and under(fault, native_code, case, prepared) == sound:
                continue
            found = under(fault, run, case, executors).failures
            if found and not under("none", run, case, executors).failures:
                print(f"{fault}: kernel {seed + 1}, {found[0].kind}: {found[0].message[:100]}", flush=True)
                faults.remove(fault)
        if not faults:
            return
    sys.exit(f"{KERNELS} kernels missed {', '.join(faults)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("faults", nargs="*", default=list(FAULTS))
    parser.add_argument("--built", action="store_true", help="FOLDER already holds the copy")
    arguments = parser.parse_args()
    if not arguments.built:
        build(arguments.folder)
    # An editable install's finder comes before the path, and would give the sound compiler.
    sys.meta_path = [finder for finder in sys.meta_path if "tilewright" not in type(finder).__module__]
    sys.path.insert(0, str(arguments.folder / "python"))
    search(arguments.faults)
