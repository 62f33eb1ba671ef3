"""The traps and the tests of the language, on tileir."""

import importlib.util
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("unassembled")

FIXTURE = type(pytest.fixture(lambda: None))
LANGUAGE = ("accesses", "arithmetic", "control_flow", "dots", "inline_ptx", "memory", "tiles")
DIFFERENT_HERE = {
    "test_libdevice",  # It calls a Bessel function. test_expansions.py has the functions that tileir has.
    "test_only_tf32_drops_low_bits",  # Tile IR rounds them.
}


def adopt(file):
    """Makes that file's fixtures, and its tests of every backend, this module's."""
    spec = importlib.util.spec_from_file_location(f"{file.stem}_on_tileir", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, item in vars(module).items():
        if name.startswith("test_"):
            narrowed = any(mark.args[:1] == ("backend",) for mark in getattr(item, "pytestmark", ()))
            takes_device = "device" in item.__code__.co_varnames or file.stem == "test_traps"
            if takes_device and not narrowed and name not in DIFFERENT_HERE:
                globals()[f"{file.stem}_{name.removeprefix('test_')}"] = item
        elif type(item) is FIXTURE:
            globals()[name] = item


TESTS = Path(__file__).parent.parent
adopt(TESTS / "traps" / "test_traps.py")
for topic in LANGUAGE:
    adopt(TESTS / "language" / f"test_{topic}.py")
