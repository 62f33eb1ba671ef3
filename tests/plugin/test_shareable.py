"""Results hold no password, wherever in the environment or the command it was."""

import json
import sys
from pathlib import Path

import pytest

from tilewright._cli.main import main
from tilewright._provenance import shareable

URL = "redis://ci:made-up-word@cache.invalid"


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("TORCHINDUCTOR_REDIS_URL", URL, False),
        ("TORCH_SOMETHING_NEW", "word", False),
        ("CUDA_PIN", "4711", False),
        ("TRITON_CACHE_DIR", URL, False),
        ("TRITON_CACHE_DIR", "/data/my cache", True),
        ("TILEWRIGHT", "native", True),
        ("TORCHINDUCTOR_MAX_AUTOTUNE", "1", True),
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", True),
        ("CUDA_VISIBLE_DEVICES", "0,1", True),
    ],
)
def test_only_harmless_values_are_kept(name, value, is_kept):
    assert shareable.variables({name: value, "OTHER": "1"}) == {name: value if is_kept else "(withheld)"}


def test_a_record_holds_no_password(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHINDUCTOR_REDIS_URL", URL)
    Path("train.py").touch()
    command = [sys.executable, "train.py", "--token", "made-up-word", f"--cache={URL}", "-pmade-up-word"]
    main(["record", "--out", "run", "--html", "page.html", "--", *command])
    written = {file.name: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    assert [name for name, data in written.items() if b"made-up-word" in data] == []
    assert b"TORCHINDUCTOR_REDIS_URL" in written["page.html"]
    kept = ["train.py", "--token", "(withheld)", "--cache=(withheld)", "(withheld)"]
    assert json.loads(written["record.json"])["command"] == [sys.executable, *kept]


def test_pages_of_a_stored_result_hold_no_password(tmp_path):
    from tilewright import _reports
    from tilewright._bench import compare, report, results

    result = results.load(Path(__file__).parents[1] / "formats" / "bench.2.json")
    result.manifest["variables"] = {"TORCHINDUCTOR_REDIS_URL": URL}
    for made in (report.report(result, "page"), compare.Comparison(result, result, 0.05).report()):
        _reports.save_html(tmp_path / "page.html", made)
        assert "TORCHINDUCTOR_REDIS_URL" in (page := (tmp_path / "page.html").read_text())
        assert "made-up-word" not in page
