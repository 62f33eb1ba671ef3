"""TTIR as Triton 3.6 prints it opens under whichever release is installed."""

import pytest

from tilewright._cli.kernel_file import read_kernel

KERNEL = """module {{
  tt.func public @copy(%p: !tt.ptr<f16>, %n: i32, %pitch: i64) {{
    {}
    tt.return
  }}
}}
"""


def read(folder, *lines):
    (file := folder / "copy.ttir").write_text(KERNEL.format("\n".join(lines)))
    return read_kernel(str(file))


def test_descriptors(tmp_path):
    text = read(
        tmp_path,
        "%one = arith.constant 1 : i64",
        "%d = tt.make_tensor_descriptor %p, [%n, %n], [%pitch, %one] : <f16>, <tensor<16x32xf16>>",
        "%x = tt.descriptor_load %d[%n, %n] : !tt.tensordesc<tensor<16x32xf16>> -> tensor<16x32xf16>",
        "tt.descriptor_store %d[%n, %n], %x : !tt.tensordesc<tensor<16x32xf16>>, tensor<16x32xf16>",
    )
    assert "16x32xf16" in text


@pytest.mark.parametrize(
    ("load", "store", "kept"),
    [
        ("cacheModifier = cg", "cacheModifier = wt", ["cg", "wt"]),
        ("evictionPolicy = evict_last", "evictionPolicy = evict_first", ["last", "first"]),
        (
            "cacheModifier = ca evictionPolicy = evict_last {isVolatile = true}",
            "",
            ["ca", "last", "volatile"],
        ),
    ],
)
def test_cache_hints(tmp_path, load, store, kept):
    text = read(tmp_path, f"%x = tt.load %p {load} : !tt.ptr<f16>", f"tt.store %p, %x {store} : !tt.ptr<f16>")
    accesses = " ".join(
        line.split(" loc")[0] for line in text.splitlines() if "load" in line or "store" in line
    )
    assert [word for word in kept if word not in accesses] == []
