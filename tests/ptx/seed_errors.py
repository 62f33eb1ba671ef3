"""Measures the corpus: builds a simulator with errors in its model of tcgen05, and looks for each in turn.

    python tests/ptx/seed_errors.py FOLDER

The errors in pairs and in launch control need a Triton whose Gluon can write them, such as 3.9.
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "differential"))
from seed_faults import build

CORES, DESCRIPTORS, OPERANDS = (
    f"sim/{name}.cpp" for name in ("tensor_cores", "tensor_descriptors", "operands")
)

# Name: the file under src, its text, and the faulty text if ON.
ERRORS = {
    "rows-reversed": (CORES, "return {t, i};", "return {ON ? t ^ 1 : t, i};"),
    "halves-interleaved": (CORES, "(thread >= 16 ?", "((ON ? thread % 2 : thread >= 16) ?"),
    "16x64b": (CORES, "{t / 4 + t % 2 * 8,", "{ON ? t / 4 * 2 + t % 2 : t / 4 + t % 2 * 8,"),
    "16x128b": (CORES, "{t / 4 + i % 2 * 8,", "{ON ? t / 4 * 2 + i % 2 : t / 4 + i % 2 * 8,"),
    "16x256b": (CORES, "t % 4 * 2 + i % 2}", "(ON ? t % 4 + i % 2 * 4 : t % 4 * 2 + i % 2)}"),
    "packed-high-first": (
        CORES,
        "(cells[0] & 0xFFFF) | cells[1] << 16",
        "(cells[ON] & 0xFFFF) | cells[!ON] << 16",
    ),
    "64-rows-dense": (CORES, "rows_ == 64 && !is_folded() ?", "rows_ == 64 && !is_folded() && !ON ?"),
    "a-words-reversed": (CORES, "column_of(address) + word)", "column_of(address) + (ON ? 7 - word : word))"),
    "never-accumulates": (CORES, "old = product_.accumulate", "old = !ON && product_.accumulate"),
    "always-accumulates": (CORES, "accumulate ? cell : 0", "accumulate || ON ? cell : 0"),
    "first-scale-byte": (CORES, "(first_byte + k / group)", "((ON ? 0 : first_byte) + k / group)"),
    "one-scale-a-product": (CORES, "ScaledF4By16 ? 16 : 32;", "ScaledF4By16 && !ON ? 16 : 32;"),
    "scales-in-one-column": (CORES, "i % 32 : i, first + i / 32)", "i % 32 : i, first + (ON ? 0 : i / 32))"),
    "scale-bias": (CORES, "(byte) - 127)", "(byte) - 127 - ON)"),
    "copy-skips-rows": (CORES, "&memory.cell(row,", "&memory.cell(row ^ ON,"),
    "pair-swaps-b": (CORES, ".read_b(i * form.n", ".read_b((ON ? product.blocks - 1 - i : i) * form.n"),
    "pair-folds-up": (CORES, "row += 64,", "row = (ON ? row ^ 32 : row) + 64,"),
    "cancels-twice": ("sim/machine.cpp", "1}, ++started_clusters_;", "1}, started_clusters_ += 1 + ON;"),
    "cancels-another": ("sim/machine.cpp", "<uint64_t>(first), 1}", "<uint64_t>(first - ON), 1}"),
    "products-unordered": ("sim/tensor_memory.cpp", "(access.chain != 0 &&", "(!ON && access.chain != 0 &&"),
    "copies-unordered": (
        "sim/tensor_memory.cpp",
        "return earlier.call.primitive ==",
        "return !ON && earlier.call.primitive ==",
    ),
    "commit-orders-nothing": (CORES, "released.add(commit.stamp);", "if (!ON) released.add(commit.stamp);"),
    "f16-for-bf16": (DESCRIPTORS, "code == 0 ? Element::F16", "code == 0 || ON ? Element::F16"),
    "e4m3-for-e5m2": (DESCRIPTORS, "code == 0 ? Element::F8E4M3", "code == 0 || ON ? Element::F8E4M3"),
    "b-has-a-type": (DESCRIPTORS, "field(10, 3)", "field(ON ? 7 : 10, 3)"),
    "a-never-transposed": (DESCRIPTORS, "field(15, 1) != 0", "field(15, 1) != 0 && !ON"),
    "b-never-transposed": (DESCRIPTORS, "field(16, 1) != 0", "field(16, 1) != 0 && !ON"),
    "n-has-five-bits": (DESCRIPTORS, "field(17, 6)", "field(17, ON ? 5 : 6)"),
    "scales-always-powers": (DESCRIPTORS, "field(23, 1) != 0", "field(23, 1) != 0 || ON"),
    "swizzles-swapped": (
        DESCRIPTORS,
        "return descriptor & ~kVersion;",
        "return (descriptor & ~kVersion) ^ (ON ? descriptor >> 63 << 62 : 0);",
    ),
    "no-panel-stride": (OPERANDS, "(descriptor >> 16 & 0x3FFF)", "(descriptor >> (ON ? 32 : 16) & 0x3FFF)"),
    "no-group-stride": (OPERANDS, "row / 8 * group_stride", "row / 8 * (ON ? 1024 : group_stride)"),
    "fp4-signless": (OPERANDS, "(word & 8) != 0", "(word & 8) != 0 && !ON"),
}


def search():
    from stock import compiled, simulate
    from stock_kernels import CORPUS, HAS_PAIRS

    import tilewright

    keys = [key for key in CORPUS if key[0] == 100]

    def fails(key, error):
        os.environ["SEEDED_FAULT"] = error
        launch = CORPUS[key]()
        try:
            simulate(*compiled(key), launch)
        except tilewright.KernelFaultError:
            return True
        return not launch.is_right()

    if failing := [key for key in keys if fails(key, "none")]:
        sys.exit(f"{failing} fail with no error seeded")
    missed = []
    for error in (error for error in ERRORS if HAS_PAIRS or not error.startswith(("pair", "cancels"))):
        finder = next((name for sm, name in keys if fails((sm, name), error)), None)
        print(f"{error}: {f'fails {finder}' if finder else 'missed'}", flush=True)
        missed += [] if finder else [error]
    sys.exit(f"the corpus missed {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--built", action="store_true", help="FOLDER already holds the copy")
    arguments = parser.parse_args()
    if not arguments.built:
        build(arguments.folder, ERRORS)
    # An editable install's finder comes before the path, and would give the sound simulator.
    sys.meta_path = [finder for finder in sys.meta_path if "tilewright" not in type(finder).__module__]
    sys.path.insert(0, str(arguments.folder / "python"))
    search()
