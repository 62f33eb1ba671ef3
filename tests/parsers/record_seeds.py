"""A pytest plugin that keeps whatever the tests hand to a parser, as seeds for the fuzzers.

PYTHONPATH=tests/parsers pytest -p record_seeds --seeds FOLDER TESTS...
"""

import collections
import hashlib
import re
from pathlib import Path

from tilewright import _C

# Each function's first argument is the parser's input.
PARSERS = {
    "read_ttir": "ttir",
    "prepare": "ir",
    "run_passes": "ir",
    "read_bytecode": "bytecode",
    "read_cubin": "cubin",
    "JuliaProgram": "julia",
}
LARGEST_SEED = 16 << 10
# Some tests damage one input in thousands of ways, which the fuzzer does better.
MOST_SEEDS_OF_A_TEST = 8
# Locations are most of a kernel's text, and a short input runs sooner. The shortest seeds keep theirs.
LOCATIONS = re.compile(rb"^#loc.*\n| loc\((?:[^()]|\([^()]*\))*\)", re.MULTILINE)
LARGEST_WITH_LOCATIONS = 3 << 10

_kept = collections.Counter()


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="gets a folder of inputs for each parser")


def pytest_configure(config):
    for name, parser in PARSERS.items():
        folder = config.getoption("seeds").resolve() / parser
        folder.mkdir(parents=True, exist_ok=True)
        setattr(_C, name, _recording(getattr(_C, name), folder))


def pytest_runtest_setup():
    _kept.clear()


def _recording(function, folder):
    def record(source, *arguments, **keywords):
        data = source.encode(errors="surrogateescape") if isinstance(source, str) else source
        if folder.name in ("ttir", "ir") and len(data) > LARGEST_WITH_LOCATIONS:
            data = LOCATIONS.sub(b"", data)
        if len(data) <= LARGEST_SEED and _kept[folder] < MOST_SEEDS_OF_A_TEST:
            _kept[folder] += 1
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
        return function(source, *arguments, **keywords)

    return record
