"""Integers of 8 and 16 bits must wrap around. NVRTC can lose that, which the simulator does not see."""

import pytest
from narrow_integers import MIDDLE, case_of, difference, random_case

from tilewright._fuzz.executors import run


def difference_as_float(short):
    lines = [
        "at = tl.arange(0, 256)",
        f"tl.store(out0 + at, tl.load({short} + at) - tl.load(int64).to(tl.{short}))",
    ]
    return case_of(lines, ["float32"])


def offsets_in_a_loop(short, widened):
    lines = [
        f"start = (tl.load(int32) & 15) + {(1 << int(short[3:]) - 1) - 50}",
        "for i in range(0, 128, 32):",
        f"    at = (start + (i + tl.arange(0, 32)).to(tl.{short})).to(tl.{short}).to(tl.{widened})",
        f"    tl.store(out0 + i + tl.arange(0, 32), tl.load(int32 + {MIDDLE} + at))",
    ]
    return case_of(lines, ["int32"])


SHORTS = ("int8", "int16")
CASES = {
    **{f"{short}-to-float": difference_as_float(short) for short in SHORTS},
    **{
        f"{short}-offsets-as-{to}": offsets_in_a_loop(short, to)
        for short in SHORTS
        for to in (short, "int64")
    },
    **{f"seed-{seed}": random_case(seed) for seed in range(40)},
}


@pytest.mark.parametrize("name", CASES)
def test_the_ptx_agrees_with_the_reference(name):
    assert not difference(CASES[name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_card_agrees_with_the_reference(name):
    outcome = run(CASES[name], ["native"])
    assert not outcome.failures
    assert outcome.ran == ["reference", "native"]


def test_a_lost_sign_in_the_ptx_is_noticed():
    assert difference(CASES["int8-to-float"], lambda ptx: ptx.replace(".s8", ".u8"))
