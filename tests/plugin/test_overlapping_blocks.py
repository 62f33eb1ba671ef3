"""`with tilewright.backend(...)` blocks of several threads or tasks at once."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import triton
from plugin_kernels import check_add_one, new_add_one

import tilewright


@pytest.fixture
def running():
    """Launches one kernel, and gives the backend that ran it."""
    kernel = new_add_one()
    return lambda: check_add_one(kernel, BLOCK=64).metadata.tw_backend


@pytest.fixture(autouse=True)
def nothing_stays(monkeypatch):
    from tilewright._plugin.selection import selection

    def state():
        driver = triton.runtime.driver
        return selection.current(), type(driver), driver._active, [*triton.backends.backends]

    with tilewright.backend("cpu"):
        pass
    before = state()
    yield
    assert state() == before


class Elsewhere:
    """A block that another thread or task holds open."""

    def __init__(self, name):
        self.run = contextvars.Context().run
        self.block = tilewright.backend(name)

    def __enter__(self):
        self.run(self.block.__enter__)
        return self.run

    def __exit__(self, *_):
        self.run(self.block.__exit__, None, None, None)


def test_each_task_has_its_own_backend(running):
    async def request(name, turns):
        seen = set()
        with tilewright.backend(name):
            for _ in range(turns):
                await asyncio.sleep(0)
                seen |= {running(), await asyncio.to_thread(running)}
        return seen

    async def serve():
        return await asyncio.gather(request("sim", 1), request("cpu", 4), request("sim", 2))

    assert asyncio.run(serve()) == [{"sim"}, {"cpu"}, {"sim"}]


def test_each_thread_has_its_own_backend(running):
    together = threading.Barrier(4, timeout=60)

    def work(name):
        with tilewright.backend(name):
            together.wait()
            seen = {running()}
        for _ in range(50):
            with tilewright.backend(name):
                seen.add(running())
        return seen

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, ["cpu", "sim"] * 2)) == [{"cpu"}, {"sim"}] * 2


def test_a_thread_without_a_block_follows_the_innermost(running):
    with tilewright.backend("cpu"), tilewright.backend("sim"), ThreadPoolExecutor() as pool:
        assert pool.submit(running).result() == "sim"


def test_a_thread_without_a_block_does_not_guess(running):
    with Elsewhere("cpu"):
        with Elsewhere("sim"), pytest.raises(tilewright.UserError, match="have selected cpu and sim"):
            running()
        assert running() == "cpu"


def test_a_task_that_outlives_its_block_is_in_the_outer_one(running):
    with tilewright.backend("cpu"):
        with tilewright.backend("sim"):
            task = contextvars.copy_context()
        with Elsewhere("sim"):
            assert task.run(running) == "cpu"


def test_an_autotuners_threads_are_in_its_block(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    monkeypatch.setattr(triton.knobs.compilation, "always_compile", True)
    threads = []
    monkeypatch.setattr(
        triton.knobs.compilation, "listener", lambda **_: threads.append(threading.current_thread().name)
    )
    kernel = triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], key=[])(new_add_one())
    with tilewright.backend("cpu"), Elsewhere("sim"):
        assert check_add_one(kernel).metadata.tw_backend == "cpu"
    assert [name.startswith("tilewright-compile") for name in threads] == [True, True]


def test_inductors_keys_are_those_of_the_block():
    from torch._inductor.codecache import CacheBase
    from torch.utils import _triton

    def keys():
        return CacheBase.get_system()["hash"], _triton.triton_hash_with_backend()

    alone = []
    for name in ("cpu", "sim"):
        with tilewright.backend(name):
            alone.append(keys())
    assert all(a != b for a, b in zip(*alone, strict=True))
    with Elsewhere("cpu") as first, Elsewhere("sim") as second:
        assert [first(keys), second(keys)] == alone


@pytest.mark.gpu
def test_the_gpu_and_the_host_at_once():
    kernel = new_add_one()
    with Elsewhere("native") as ours, Elsewhere("cpu") as host, Elsewhere("triton") as stock:
        for run, name, device in [
            (ours, "native", "cuda"),
            (host, "cpu", "cpu"),
            (stock, "triton", "cuda"),
        ] * 2:
            assert run(check_add_one, kernel, device, BLOCK=64).metadata.tw_backend == name
