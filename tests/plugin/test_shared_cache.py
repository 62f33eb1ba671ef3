"""Processes and machines that share compiled kernels."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from cache_tools import cache_hits, entry_of, flip_a_bit, no_warning
from plugin_kernels import check_add_one, new_add_one

import tilewright
from tilewright._cli.main import main

RANK_SCRIPT = """
import os, warnings
import torch, torch.distributed as dist
from plugin_kernels import check_add_one, check_product, new_add_one, new_product

warnings.filterwarnings("error", "Tilewright")
device = "cuda" if os.environ["TILEWRIGHT"] == "native" else "cpu"
dist.init_process_group("gloo")
add_one, product = new_add_one(), new_product()
for block in (16, 32, 64, 128):
    dist.barrier()  # So that all of them miss the cache, and write the same entry at once.
    for _ in range(25):
        check_add_one(add_one, device, BLOCK=block)
dist.barrier()
check_product(product, device, pitch=131)
dist.destroy_process_group()
"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.mark.parametrize("name", ["cpu", pytest.param("native", marks=pytest.mark.gpu)])
def test_four_ranks_share_a_cold_cache_and_a_log(name, cache, tmp_path, capsys):
    script, log = tmp_path / "rank.py", tmp_path / "log"
    script.write_text(RANK_SCRIPT)
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    variables = dict(TILEWRIGHT=name, TILEWRIGHT_LOG=str(log), PYTHONPATH=path, GLOO_SOCKET_IFNAME="lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4"]
    loopback = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = subprocess.run(
        [*torchrun, *loopback, script],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=170,
    )
    assert job.returncode == 0, job.stderr

    launches = [json.loads(line) for line in log.read_text().splitlines()]
    assert list(Counter(launch["pid"] for launch in launches).values()) == [101] * 4
    assert {launch["backend"] for launch in launches} == {name}
    assert len({launch["sha256"] for launch in launches}) == 5
    assert main(["cache", "verify", "--json"]) == 0
    assert set(json.loads(capsys.readouterr().out)["found"]) == {"good"}
    assert not list(cache.glob("*/tmp.*"))


@pytest.fixture
def server(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_MANAGER", "triton.runtime.cache:RemoteCacheManager")
    monkeypatch.setenv("TRITON_REMOTE_CACHE_BACKEND", "cache_tools:FolderAsServer")
    monkeypatch.setenv("SERVER_FOLDER", str(tmp_path / "server"))
    with tilewright.backend("cpu"):
        yield tmp_path / "server"


def test_another_machine_takes_a_kernel_from_a_remote_cache(server, tmp_path, monkeypatch):
    check_add_one(new_add_one(), BLOCK=64)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "another machine"))
    with no_warning(), cache_hits() as hits:
        compiled = check_add_one(new_add_one(), BLOCK=64)
    assert hits == [True]
    assert entry_of(compiled).parent == tmp_path / "another machine"
    assert main(["cache", "verify"]) == 0


@pytest.mark.filterwarnings("ignore:Tilewright compiles")
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink])
def test_a_remote_entry_that_is_damaged_or_half_evicted_is_replaced(server, cache, damage):
    check_add_one(new_add_one(), BLOCK=64)
    shutil.rmtree(cache)
    damage(next(server.glob("*/*.tw.cubin")))
    with cache_hits() as hits:
        for _ in range(2):
            check_add_one(new_add_one(), BLOCK=64)
    assert hits == [False, True]
