"""Julia itself parses the outputs and runs them, which no part of Tilewright's front end takes part in."""

import numpy
import pytest
from translate_kernels import OPERATIONS, TRAPS
from translate_support import EXAMPLES, INPUTS, translated

from tilewright._translate import running
from tilewright._translate.cases import Chooser
from tilewright._translate.check import Trials
from tilewright._translate.julia import JuliaFile
from tilewright._translate.julia_tests import REFERENCE
from tilewright._translate.signatures import JULIA_TYPES


def test_julia_parses_every_output(julia, command, tmp_path):
    for number, kernel in enumerate((TRAPS | OPERATIONS).values()):
        (tmp_path / f"{number}.jl").write_text(translated(*kernel).julia)
    assert command("translate", EXAMPLES, "-o", tmp_path)[0] == 0
    files = [*tmp_path.glob("*.jl"), REFERENCE.with_name("emit_bytecode.jl")]
    parse = "print(count(path -> Base.JuliaSyntax.parseall(Expr, read(path, String)) isa Expr, ARGS))"
    assert julia("-e", parse, *files) == str(len(files))


def test_the_generated_tests_run_and_wrap_where_the_kernel_does(julia, command, tmp_path):
    sources = [EXAMPLES / "matmul.py", INPUTS / "wrapping_cast.py"]
    (tmp_path / "two.py").write_text("".join(source.read_text() for source in sources))
    assert command("translate", tmp_path / "two.py")[0] == 0
    rows = [line.split() for line in julia(tmp_path / "test_two.jl").splitlines() if "Summary" not in line]
    assert {name: int(passed) >= 2 for name, _, passed, *_ in rows} == {"matmul": True, "wrap": True}


def run_in_julia(julia, folder, translations):
    """Gives, by name, how plain Julia's results differ from the Python kernel's."""
    script, trials = [f'include("{REFERENCE}")'], {}
    for number, (name, translation) in enumerate(translations.items()):
        (kernel,) = translation.kernels
        chooser = Chooser(kernel, JuliaFile(translation.julia, ""), kernel.julia_name, 0)
        trial = trials[name] = Trials(kernel, chooser, varied=False).found[0]
        (folder / f"{number}.jl").write_text(translation.julia)
        arguments = []
        for parameter, value in trial.inputs.items():
            if trial.case.arguments[parameter].role == "scalar":
                arguments.append(repr(value).lower())
                continue
            data = numpy.array(value)
            data.tofile(folder / f"{number}-{parameter}")
            empty = f"Array{{{JULIA_TYPES[data.dtype.name]}}}(undef, {data.shape[::-1]})"
            array = f'read!("{folder}/{number}-{parameter}", {empty})'
            arguments.append(
                f"copy.(eachslice({array}; dims={data.ndim}))" if isinstance(value, list) else array
            )
        script += [
            f"arguments = ({', '.join(arguments)},)",
            f'kernels = CuTileReference.load_for_cpu("{folder}/{number}.jl")',
            f"kernels.{kernel.launcher}({trial.case.grid}, arguments...)",
            *(
                f'write("{folder}/{number}-{parameter}", stack(arguments[{index + 1}]))'
                for index, parameter in enumerate(trial.inputs)
                if trial.case.arguments[parameter].role != "scalar"
            ),
        ]
    (folder / "script.jl").write_text("\n".join(script))
    julia(folder / "script.jl")

    differences = {}
    for number, (name, trial) in enumerate(trials.items()):
        actual = {}
        for parameter, value in trial.expected.items():
            if trial.case.arguments[parameter].role != "scalar":
                data = numpy.array(value)
                actual[parameter] = numpy.fromfile(folder / f"{number}-{parameter}", data.dtype).reshape(
                    data.shape
                )
        differences[name] = running.difference(trial.inputs, trial.expected, actual, trial.floats)
    return differences


@pytest.mark.parametrize("kernels", [TRAPS, OPERATIONS], ids=["traps", "operations"])
def test_plain_julia_gives_the_python_kernels_results(julia, tmp_path, kernels):
    translations = {name: translated(*kernel) for name, kernel in kernels.items()}
    assert run_in_julia(julia, tmp_path, translations) == dict.fromkeys(kernels)
