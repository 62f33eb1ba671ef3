"""Shortcuts that several test files use."""

import runpy
import textwrap
from pathlib import Path

from tilewright._translate.check import Comparison
from tilewright._translate.julia import JuliaFile
from tilewright._translate.names import SourceFile
from tilewright._translate.signatures import Signatures
from tilewright._translate.translation import translate

SKILL = Path(__file__).parents[2] / "skills" / "cutile-to-julia"
EXAMPLES = SKILL / "examples"
INPUTS = Path(__file__).with_name("inputs")
GENERATOR = runpy.run_path(str(SKILL / "generate.py"))
IMPORTS = "import math\nimport cuda.tile as ct\nInt = ct.Constant[int]\n"


def translated(source, signature=None):
    file = SourceFile(Path("kernel.py"), IMPORTS + textwrap.dedent(source))
    return translate(file, Signatures([signature] if signature else []))


def checked(translation):
    """The report of the translation's only kernel."""
    (kernel,) = translation.kernels
    assert kernel.refusal is None
    julia = JuliaFile(translation.julia, "kernel.jl")
    return Comparison(julia, kernel.julia_name).check(kernel, julia)
