"""Each stored format has a sample of every version, and some test opens it."""

import json
import re

from pages import ROOT

from tilewright._cli.main import main

FOLDER = ROOT / "tests/formats"

# The module that defines a FORMAT, and how the names of its samples start.
SAMPLES = {
    "_bench/compare.py": "bench-comparison",
    "_bench/results.py": "bench",
    "_cache/seal.py": "cache-seal",
    "_conformance/results.py": "conformance",
    "_provenance/log.py": "launch-log",
    "_provenance/manifest.py": "record",  # A record holds its manifest.
    "_provenance/record.py": "record",
    "_self_test/verdict.py": "self-test",
    "_study/findings.py": "study",
    "_study/journal.py": "study-journal",
    "_tileir/store.py": "tile-store",
    "_trials/choices.py": "choice",
    "_trials/reproducer.py": "reproducer",
}


def test_every_version_of_every_format_has_a_sample():
    package = ROOT / "python/tilewright"
    definition = re.compile(r"^(?:KIND, )?FORMAT = .*?(\d+)$", re.MULTILINE)
    versions = {
        str(file.relative_to(package)): int(found[1])
        for file in package.rglob("*.py")
        if (found := definition.search(file.read_text(encoding="utf-8")))
    }
    assert versions.keys() == SAMPLES.keys()
    wanted = [f"{SAMPLES[module]}.{n}" for module, last in versions.items() for n in range(1, last + 1)]
    assert [name for name in wanted if not any(FOLDER.glob(f"{name}*"))] == []


def test_every_sample_is_named_by_a_test():
    tests = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/*/test_*.py"))
    assert [sample.name for sample in FOLDER.iterdir() if f'{sample.name}"' not in tests] == []


def test_a_comparison_is_still_written_as_its_sample(tmp_path):
    """Only other programs read this format."""
    old, new, written = FOLDER / "bench.1.json", FOLDER / "bench.2.json", tmp_path / "comparison.json"
    main(["bench", "--compare", str(old), str(new), "-o", str(written)])
    assert json.loads(written.read_text()) == json.loads((FOLDER / "bench-comparison.1.json").read_text())
