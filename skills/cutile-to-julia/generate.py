"""Rewrites this folder's generated files from the translator's and the validator's own tables.

python skills/cutile-to-julia/generate.py
"""

import re
from pathlib import Path

from tilewright import _C
from tilewright._translate.names import SourceFile
from tilewright._translate.translation import translate

FOLDER = Path(__file__).parent
NOTICE = "<!-- Written by generate.py. Do not edit. -->\n"
CONTEXT = """\
import cuda.tile as ct

@ct.kernel
def example(A, B, C, V, {outputs}M: ct.Constant[int], N: ct.Constant[int]):
    p = ct.bid(0)
    x = ct.load(A, (p, 0), (M, N), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
    y = ct.load(A, (p, 1), (M, N), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32) + 2.0
    w = ct.load(A, (0, p), (N, M), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
    i = ct.load(C, (p, 0), (M, N), padding_mode=ct.PaddingMode.ZERO).astype(ct.int32)
    j = ct.load(C, (p, 1), (M, N), padding_mode=ct.PaddingMode.ZERO).astype(ct.int32)
    r = ct.arange(M, dtype=ct.int32) + p * M
    # The examples.
{body}
"""
SYNTAX = [
    "x + y * 2", "i / 2", "i // 3", "i % 3", "p // N", "i ^ j", "i + 1 << 2", "x ** 2", "x @ w", "~(i < j)",
    "p > 0 and not p == N", "r[:, None]", "r[None, :]", "A.shape[0]", "x.shape[-1]", "x.astype(A.dtype)",
    "x if p > 0 else y", "ct.load(V, p, ())", "ct.gather(V, p)",
]  # fmt: skip


def julia_of(example):
    source = CONTEXT.format(outputs="", body=f"    {example}")
    translation = translate(SourceFile(Path("example.py"), source))
    if refusal := translation.kernels[0].refusal:
        raise ValueError(f"{example}: {refusal.text}")
    body = translation.julia.partition("# The examples.\n")[2].partition("    return\n")[0]
    body = re.sub(r"(?<=\()\n +|,?\n +(?=\))", "", body)
    return "; ".join(re.sub(r"([,;]|begin)\n +|\n +(?=end)", r"\1 ", body).strip().split("\n    "))


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def translated_rows(examples):
    return [(f"`{example}`", f"`{julia_of(example)}`") for example in examples]


def api_mapping():
    operations = _C.translated_operations()
    others = ", ".join(f"`{name}`" for name, example in operations if not example)
    return f"""{NOTICE}# API mapping

Each row is the translator's own output. In Python, `A` and `B` are float matrices, `C` is an integer matrix
and `V` a vector. `x` and `y` are (M, N) float32 tiles, `w` is (N, M), `i` and `j` are (M, N) int32, `r` is
(M,) int32, and `p` is a block id that counts from 0. In Julia, each of those shapes is reversed.

## Operators and syntax

{table(["Python", "Julia"], translated_rows(SYNTAX))}
## Functions

{table(["Python", "Julia"], translated_rows(example for _, example in operations if example))}
Also translated: {others}.

## Types and enums

{table(["Python", "Julia"], [(f"`{python}`", f"`{julia}`") for python, julia in _C.translated_names()])}"""


def validator_rules():
    rows = [(f"`{name}`", summary) for name, summary in _C.julia_rules()]
    return f"{NOTICE}# The rules of `tilewright validate`\n\n{table(['Rule', 'Finds'], rows)}"


def generated_files():
    files = {
        FOLDER / "references/api-mapping.md": api_mapping(),
        FOLDER / "references/validator-rules.md": validator_rules(),
    }
    for example in sorted(FOLDER.glob("examples/*.py")):
        files[example.with_suffix(".jl")] = translate(SourceFile(example)).julia
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
