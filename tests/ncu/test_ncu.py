"""The samples are from ncu 2025.3.1 on an H100. spills.csv keeps a few of its columns."""

import json
import re
import sys
from pathlib import Path

import pytest

from tilewright import UserError, _ncu

HERE = Path(__file__).parent
SAMPLE = (HERE / "samples/spills.csv").read_text()
TABLE = SAMPLE[SAMPLE.index('"ID"') :]
DENIED = "==PROF== Connected to process 7 (a)\n==ERROR== ERR_NVGPUCTRPERM - no permission on device 0.\n"


def table(*columns):
    """One launch. A column is its name, unit and cell."""
    start = [("ID", "", "0"), ("Process ID", "", "7"), ("Kernel Name", "", "k")]
    start += [("Block Size", "", "(1, 1, 1)"), ("Grid Size", "", "(2, 1, 1)")]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in zip(*start, *columns, strict=True))


def in_locale(group, point):
    """ncu leaves the columns that describe a launch alone, `CC` among them."""
    swap = str.maketrans({",": group, ".": point})
    return re.sub(r'"(?!9\.0"|127\.)[0-9][0-9,.]*"', lambda cell: cell[0].translate(swap), SAMPLE)


def test_the_sample_gives_its_values():
    report = _ncu.read(HERE / "samples/spills.csv")
    forced, array = report.launches
    assert (forced.id, forced.process, forced.kernel, array.kernel) == (0, 2002, "forced", "array")
    assert (forced.grid, forced.block) == ((132, 1, 1), (128, 1, 1))
    assert forced.metrics["derived__local_spilling_requests"] == 1_067_088
    assert array.metrics["derived__local_spilling_requests"] == 0
    assert array.metrics["sass__inst_executed_local_loads"] == 5280
    assert forced.metrics["dram__bytes.sum.per_second"] == 12_640_204_865.56
    assert forced.metrics["sass__inst_executed_register_spilling_mem_local"] is None
    assert forced.metrics["device__attribute_display_name"] == "NVIDIA H100 80GB HBM3"
    assert forced.execution_model is None
    assert report.units["gpu__time_duration.sum"] == "ns"
    assert (len(report.warnings), report.errors, report.status) == (2, [], 0)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r\r\n"),
        SAMPLE.rstrip(),
        SAMPLE.replace("no data", "n/a"),
        SAMPLE.replace("no data", "N/A"),
        'step,loss\n1,0.5,"open\n"a","b"\n1,2,3\n50%\rno end of line' + TABLE,
        SAMPLE.replace('\n"1",', '\n==PROF== Profiling "array": 0%....100%\n1,2,3\n\n"1",') + "done\n",
        in_locale(".", ","),
        in_locale("\u202f", ","),
        in_locale("\u00a0", ","),
        in_locale("'", "."),
        in_locale("", "."),
        in_locale("", ","),
        SAMPLE.replace("1,067,088", "10,67,088"),
    ],
    ids=range(15),
)
def test_other_forms_read_the_same(text):
    assert _ncu.parse(text).launches == _ncu.parse(SAMPLE).launches


def test_scaled_units_become_base_units():
    columns = [("a_", "us", "24.992000"), ("b_", "Kbyte/block", "1.024000"), ("c_", "msecond", "2")]
    report = _ncu.parse(table(*columns))
    assert report.launches[0].metrics == {"a_": 24992, "b_": 1024, "c_": 2_000_000}
    assert report.units == {"a_": "ns", "b_": "byte/block", "c_": "ns"}


@pytest.mark.parametrize(("cell", "model"), [("Tile", "tile"), ("SIMT", "simt"), ("n/a", None)])
def test_execution_model(cell, model):
    assert _ncu.parse(table((_ncu.EXECUTION_MODEL, "", cell))).launches[0].execution_model == model


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not the output of `ncu --csv --page raw`"),
        (SAMPLE[:-40], "line 11: a row of .* cut short"),
        (SAMPLE[:-3], "line 11: a broken row"),
        (SAMPLE[: SAMPLE.index('"0",')], "line 8: no launch follows"),
        (SAMPLE[SAMPLE.index('"0",') :], "line 1: a row of"),
        (re.sub('\n"",.*', "", SAMPLE), "line 9: no row of units"),
        (SAMPLE.replace("24,992", "24.992,5"), "two locales.*LC_ALL=C"),
        (SAMPLE.replace("24,992", "24x"), "line 10: gpu__time_duration.sum is '24x'"),
        (table(("a_", "", "1.024")), "line 3: a_ is 1.024, and no other number.*LC_ALL=C"),
        (table(("Metric Name", "", "a_")), "details page"),
        ("==PROF== Connected\n    Metric Name  Metric Unit\n", "tables for people"),
        (SAMPLE.replace("Kernel Name", "Name"), "no column 'Kernel Name'"),
        ("==ERROR== Profiling failed because a driver resource was unavailable.", "dcgmi profile --pause"),
        ("==ERROR== Something new.", "out: Something new"),
        (SAMPLE.replace('","', '";"'), "not as ncu wrote it"),
        (re.sub('\n"0",.*', "", SAMPLE), "line 10: this is launch 1, but no row for launch 0"),
    ],
    ids=range(16),
)
def test_what_cannot_be_read_names_its_cause(text, cause):
    with pytest.raises(_ncu.NcuError, match=cause):
        _ncu.parse(text, "out")


def test_missing_permission_names_the_fix():
    with pytest.raises(_ncu.NotPermittedError, match="NVreg_RestrictProfilingToAdminUsers=0"):
        _ncu.parse(DENIED)


def test_an_unknown_metric_is_named():
    with pytest.raises(_ncu.UnknownMetricError) as caught:
        _ncu.read(HERE / "samples/unknown_metric.txt")
    assert caught.value.metric == "derived__local_spilling_requests"


def test_launches_before_a_failure_are_kept_with_it():
    report = _ncu.parse('==ERROR== Failed to profile "third" in process 2002\n' + SAMPLE)
    assert (len(report.launches), report.errors) == (2, ['Failed to profile "third" in process 2002'])


def test_a_program_that_launches_nothing_is_no_error():
    assert _ncu.parse("==WARNING== No kernels were profiled.\n").launches == []


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    path = tmp_path / "ncu"
    path.write_text(f"#!{sys.executable} -S\n" + (HERE / "stand_in_ncu.py").read_text())
    path.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_NCU", str(path))
    monkeypatch.setenv("STAND_IN_REPORT", str(HERE / "samples/spills.csv"))
    return path


def test_finding(stand_in, tmp_path, monkeypatch):
    assert str(_ncu.require()) == "ncu 2025.3.1"
    namesake = tmp_path / "npm/ncu"
    namesake.parent.mkdir()
    namesake.write_text("#!/bin/sh\necho 17.1.0\n")
    namesake.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_NCU", str(namesake))
    with pytest.raises(UserError, match="is not Nsight Compute"):
        _ncu.find()
    monkeypatch.setenv("TILEWRIGHT_NCU", "0")
    with pytest.raises(UserError, match="comes with the CUDA toolkit"):
        _ncu.require()
    monkeypatch.delenv("TILEWRIGHT_NCU")
    monkeypatch.setenv("PATH", f"{namesake.parent}:{tmp_path}")
    assert _ncu.require().path == stand_in


@pytest.mark.parametrize(("version", "asks"), [("2025.3.1", False), ("2025.4.0", True)])
def test_profiling_keeps_the_programs_output_and_status(stand_in, monkeypatch, capfd, version, asks):
    monkeypatch.setenv("STAND_IN_VERSION", version)
    report = _ncu.require().profile(["sh", "-c", 'echo "$STAND_IN_OPTIONS"; exit 3'])
    assert (len(report.launches), report.status, report.errors) == (2, 3, [])
    options = json.loads(capfd.readouterr().out)
    assert options["--clock-control"] == "none"
    assert (_ncu.EXECUTION_MODEL in options["--metrics"]) == asks


def test_an_old_log_is_not_read_again(stand_in, tmp_path, monkeypatch):
    log = tmp_path / "100%.csv"
    assert len(_ncu.require().profile(["true"], log=log).launches) == 2
    monkeypatch.delenv("STAND_IN_REPORT")
    with pytest.raises(_ncu.NcuError, match="wrote no report"):
        _ncu.require().profile(["true"], log=log)


def test_a_run_that_hangs_is_ended(stand_in):
    with pytest.raises(_ncu.NcuError, match=r"did not finish in 0\.2 s"):
        _ncu.require().profile(["sleep", "30"], seconds=0.2)
