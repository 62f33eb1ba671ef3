"""tilewright cache."""

import json
import os
import time
from pathlib import Path

import pytest
from cache_tools import cache_hits, entry_of, flip_a_bit, no_warning
from plugin_kernels import compile_add_one
from triton.runtime.cache import get_cache_manager

import tilewright
from tilewright._cli.main import main

DAY = 86400


def compile_entry(stages):
    with tilewright.backend("cpu"):
        return entry_of(compile_add_one(num_stages=stages))


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(["cache", *arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def entries(cache):
    """Folders, by what is the matter with them."""
    names = (
        "good",
        "old",
        "flipped",
        "no index",
        "other build",
        "other format",
        "unsealed",
        "killed",
        "busy",
    )
    made = {name: compile_entry(stages) for stages, name in enumerate(names, 1)}
    age(made["old"], 10 * DAY)
    flip_a_bit(made["flipped"] / "add_one.tw.cubin")
    (made["no index"] / "__grp__add_one.json").write_text("")
    edit_json(made["other build"] / "add_one.seal", build="another")
    edit_json(made["other format"] / "add_one.seal", format=2)
    (made["unsealed"] / "add_one.seal").unlink()
    edit_json(made["unsealed"] / "__grp__add_one.json", child_paths={"add_one.json": "add_one.json"})
    for name in ("killed", "busy"):
        partial = made[name] / f"tmp.pid_1_{'0' * 36}"
        partial.mkdir()
        (made[name] / "__grp__add_one.json").rename(partial / "__grp__add_one.json")
    age(made["killed"], DAY)
    return made


def states(result, entries):
    names = {str(folder): name for name, folder in entries.items()}
    return {names[entry["folder"]]: entry["state"] for entry in result["entries"]}


def test_list_and_verify_judge_each_entry(entries, run, capsys):
    damaged = {"flipped": "damaged", "no index": "damaged"}
    outdated = dict.fromkeys(("other build", "other format", "unsealed"), "outdated")
    listed = run()
    assert states(listed, entries) == damaged | outdated | dict(
        good="good", old="good", killed="unfinished", busy="being written"
    )
    assert {(entry["kernel"], entry["backend"]) for entry in listed["entries"]} == {("add_one", "cpu")}
    assert states(run("verify", status=1), entries) == damaged
    assert main(["cache", "verify"]) == 1
    assert f"{entries['flipped']}: add_one.tw.cubin does not match its checksum" in capsys.readouterr().out


def test_prune_removes_more_only_when_asked(entries, run):
    def left():
        return {name for name, folder in entries.items() if folder.exists()}

    assert len(run("prune", "--dry-run")["entries"]) == 6
    assert left() == set(entries)
    run("prune")
    assert left() == {"good", "old", "busy"}
    run("prune", "--older-than", "7")
    assert left() == {"good", "busy"}
    with no_warning(), cache_hits() as hits:
        compile_entry(1)
        run("prune", "--all")
        assert left() == {"busy"}
        compile_entry(1)
    assert hits == [True, False]


def test_prune_never_removes_what_is_not_our_compiled_kernel(cache, tmp_path, run):
    entry = compile_entry(1)
    elsewhere = compile_entry(2).rename(tmp_path / "elsewhere")
    (cache / ("A" * 52)).symlink_to(elsewhere)
    stock = get_cache_manager("11" * 32)
    others = [
        *elsewhere.iterdir(),
        *(Path(stock.put(b"stock", name)) for name in ("k.cubin", "k.ttir", "k.json", "__grp__k.json")),
        Path(get_cache_manager("22" * 32).put("{}", "add_one.choice.json")),
        entry / "add_one.choice.json",
        entry / "notes.txt",
        cache / "mine" / "add_one.tw.cubin",
    ]
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    age(cache, DAY)
    assert len(run("prune", "--all")["entries"]) == 1
    assert all(path.exists() for path in others)
    assert sorted(path.name for path in entry.iterdir()) == ["add_one.choice.json", "notes.txt"]


def test_a_cache_that_is_not_there_yet_is_empty(cache, run):
    assert run("verify")["found"] == {}
    assert not cache.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dir", "no such folder"], "cannot read no such folder"),
        (["--dir", __file__], "Not a directory"),
        (["list", "--all"], "go with `tilewright cache prune`"),
        (["prune", "--older-than", "nan"], "must be a number of days"),
        (["prune", "--older-than=-1"], "must be a number of days"),
    ],
)
def test_bad_input_exits_2(cache, arguments, message, capsys):
    assert main(["cache", *arguments]) == 2
    assert message in capsys.readouterr().err
