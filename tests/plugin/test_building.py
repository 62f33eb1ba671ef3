"""From emitted CUDA to a binary."""

import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_tools import cache_hits, flip_a_bit, no_warning
from plugin_kernels import compile_add_one, output_of

import tilewright
from tilewright import _C
from tilewright._cache import survey, turns


@pytest.fixture
def assembled(cache, monkeypatch):
    """The sources that reach NVRTC."""
    sources, assemble = [], _C.Nvrtc.assemble

    def spy(nvrtc, cuda, *arguments, **keywords):
        sources.append(cuda)
        return assemble(nvrtc, cuda, *arguments, **keywords)

    monkeypatch.setattr(_C.Nvrtc, "assemble", spy)
    with tilewright.backend("native"):
        yield sources


def test_configs_that_give_one_source_are_assembled_once(assembled):
    two, three = compile_add_one(num_stages=2), compile_add_one(num_stages=3)
    assert two.hash != three.hash
    assert two.asm["cubin"] == three.asm["cubin"]
    assert two.asm["ptx"] == three.asm["ptx"]
    assert two.metadata.tw_registers == three.metadata.tw_registers
    assert len(assembled) == 1


def test_another_process_finds_the_assembly(assembled, tmp_path):
    script = """
        import tilewright
        from plugin_kernels import compile_add_one

        with tilewright.backend("native"):
            print(compile_add_one(num_stages=2).metadata.tw_sha256)
    """
    theirs = output_of(tmp_path, script)
    with cache_hits() as hits:
        assert [compile_add_one(num_stages=3).metadata.tw_sha256] == theirs
    assert hits == [False]
    assert assembled == []


def test_whoever_needs_an_assembly_that_is_being_made_waits_for_it(assembled, monkeypatch):
    is_waiting, spy = threading.Event(), _C.Nvrtc.assemble

    def held_up(*arguments, **keywords):
        assert is_waiting.wait(60)
        return spy(*arguments, **keywords)

    def compile_with(stages):
        with tilewright.backend("native"):
            return compile_add_one(num_stages=stages).asm["cubin"]

    monkeypatch.setattr(_C.Nvrtc, "assemble", held_up)
    monkeypatch.setattr(turns, "_C", types.SimpleNamespace(check_for_interrupt=is_waiting.set))
    monkeypatch.setattr(turns, "LONGEST_WAIT_SECONDS", 600)
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(compile_with, (2, 3)))) == 1
    assert len(assembled) == 1


def test_nobody_waits_for_ever(assembled, cache, monkeypatch):
    compile_add_one(num_stages=2)
    (index,) = cache.glob("*/__grp__add_one_tw.json")
    index.unlink()
    monkeypatch.setattr(turns, "LONGEST_WAIT_SECONDS", 0.05)
    with turns.turn_at(str(index.parent)):
        compile_add_one(num_stages=3)
    assert len(assembled) == 2


def test_a_damaged_assembly_is_listed_and_made_again(assembled, cache):
    first = compile_add_one(num_stages=2)
    flip_a_bit(next(cache.glob("*/*.assembly")))
    states = {entry.variant: entry.state for entry in survey.entries(cache)}
    assert states == {"default": survey.GOOD, "assembly": survey.DAMAGED}
    with pytest.warns(UserWarning, match="assembly does not match its checksum"):
        assert compile_add_one(num_stages=3).asm["cubin"] == first.asm["cubin"]
    with no_warning():
        compile_add_one(num_stages=4)
    assert len(assembled) == 2
    for entry in survey.entries(cache):
        entry.remove()
    assert not list(cache.iterdir())


def test_other_flags_or_always_compile_assemble_it_again(assembled, monkeypatch):
    compile_add_one()
    compile_add_one(ptx_options="-O1")
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    compile_add_one()
    assert len(assembled) == 3
    assert len(set(assembled)) == 1


def test_tritons_switches_for_ptxas_and_ptx_are_honoured(assembled, monkeypatch, capsys):
    optimized = compile_add_one()
    monkeypatch.setenv("DISABLE_PTXAS_OPT", "1")
    monkeypatch.setenv("NVPTX_ENABLE_DUMP", "1")
    monkeypatch.setenv("TRITON_DUMP_PTXAS_LOG", "1")
    plain = compile_add_one()
    assert len(plain.asm["cubin"]) > len(optimized.asm["cubin"])
    printed = capsys.readouterr().out
    assert plain.asm["ptx"] in printed
    assert f"Used {plain.metadata.tw_registers} registers" in printed


def test_a_cubin_does_not_depend_on_the_working_folder(assembled, monkeypatch, tmp_path):
    here = compile_add_one()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    assert compile_add_one().asm["cubin"] == here.asm["cubin"]
    assert len(assembled) == 2
