"""Ctrl-C ends each long wait. Without that, each of these would take minutes or for ever."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, compile_add_one, new_add_one

import tilewright
from tilewright._tileir.assembler import Assembler


@contextlib.contextmanager
def interrupted(once=lambda: True):
    """A timer's signal acts as Ctrl-C once `once` holds. A thread would need the GIL to send one."""

    def press(*_):
        if once():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    outer = signal.signal(signal.SIGALRM, press)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer)


@triton.jit(do_not_specialize=["n"])
def iterate(x, n, WHILE: tl.constexpr):
    v = tl.load(x + tl.arange(0, 128))
    if WHILE:
        i = 0
        while i != n:
            v = v * 0.5 + 1.0
            i += 2
            i %= 8
    else:
        for _ in range(n):
            for _ in range(n):
                v = v * 0.5 + 1.0
    tl.store(x + tl.arange(0, 128), v)


@pytest.mark.parametrize("is_while", [False, True])
@pytest.mark.parametrize("name", ["sim", "cpu"])
def test_a_loop_that_only_computes(name, is_while):
    x = torch.full((128,), 2.0)
    with tilewright.backend(name):
        iterate[(1,)](x, 2, is_while)
        with interrupted():
            iterate[(1,)](x, 1000001, is_while)
        x.zero_()
        iterate[(1,)](x, 2, is_while)
    assert (x == (1 if is_while else 1.875)).all()


@pytest.fixture
def stuck_tool(tmp_path):
    """A program that never ends. Its child writes its id to the file `started`."""
    tool = tmp_path / "tool"
    tool.write_text(f"#!/bin/sh\nsleep 900 &\necho $! >> {tmp_path}/started\nwait\n")
    tool.chmod(0o755)
    yield tool, (tmp_path / "started").exists
    for child in (tmp_path / "started").read_text().split():
        for _ in range(500):
            if not is_running(child):
                break
            time.sleep(0.01)
        assert not is_running(child)


def is_running(process):
    try:
        with open(f"/proc/{process}/cmdline") as command:
            return bool(command.read())
    except OSError:
        return False


def test_the_host_compiler(stuck_tool, monkeypatch, cache):
    tool, has_started = stuck_tool
    monkeypatch.setenv("CXX", str(tool))
    with tilewright.backend("sim"), interrupted(has_started):
        compile_add_one()


def test_an_autotuners_threads(stuck_tool, monkeypatch, cache):
    tool, has_started = stuck_tool
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    configs = [triton.Config({"BLOCK": size}) for size in (32, 64, 128)]
    kernel = triton.autotune(configs, key=[])(new_add_one())
    with tilewright.backend("sim"):
        with monkeypatch.context() as patch, interrupted(has_started):
            patch.setenv("CXX", str(tool))
            check_add_one(kernel)
        check_add_one(kernel.fn, BLOCK=64)


def test_an_assembler_on_a_pools_thread(stuck_tool, monkeypatch, tmp_path):
    from tilewright._pool import pool_of

    tool, has_started = stuck_tool
    monkeypatch.setenv("TILEWRIGHT_TILEIRAS_TIMEOUT", "900")
    with interrupted(has_started), pool_of(1) as pool:
        pool.submit(Assembler(tool, (13, 3)).assemble, tmp_path / "kernel", 90, [])


def test_a_log_that_nobody_reads(monkeypatch, tmp_path):
    os.mkfifo(tmp_path / "log")
    reader = os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)
    kernel, x = new_add_one(), torch.zeros(64)
    with tilewright.backend("cpu"):
        kernel[(1,)](x, x, 64, 64)
        monkeypatch.setenv("TILEWRIGHT_LOG", str(tmp_path / "log"))
        with interrupted():
            while True:
                kernel[(1,)](x, x, 64, 64)
    os.close(reader)


def test_nvrtc_and_the_exit_while_it_still_runs():
    script = """if True:
        import signal, sys
        from tilewright._nvrtc import nvrtc

        assemble = nvrtc().assemble
        doubling = "".join(f"#define A{i + 1} A{i} A{i}\\n" for i in range(17))
        source = f"#define A0 x[i = i * 5 % 999] += sinf(x[i + 1]);\\n{doubling}"
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            assemble(source + "__global__ void k(float* x, int i) { A17 }", "k.cu", sm=90)
        except KeyboardInterrupt:
            print("interrupted")
            sys.exit(7)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (7, "interrupted\n", "")
