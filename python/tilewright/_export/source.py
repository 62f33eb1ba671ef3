"""Writes the header and the source of an exported kernel."""

import textwrap
from pathlib import Path
from typing import Any

import jinja2

import tilewright
from tilewright import _C
from tilewright._errors import UnsupportedError
from tilewright._export.variants import Specialization

_C_TYPES = {
    "ptr": "CUdeviceptr",
    "i1": "bool",
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    "f16": "uint16_t",
    "bf16": "uint16_t",
    "f32": "float",
    "f64": "double",
}
_LEAST_INT64 = -(2**63)
_BYTES_IN_A_LINE = 32


def files_of(
    name: str, header: str, ir: str, sm: int, specializations: list[Specialization]
) -> tuple[str, str]:
    """The header and the source. `name` starts each function's, and `header` is the file to include."""
    variants = [variant for each in specializations for variant in each.variants]
    parameters = [_parameter(*each) for each in _C.parameters_of(ir, "<tile IR>")]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters.update(initializer=_initializer, byte_list=_byte_list)
    fields = {
        "name": name,
        "header": header,
        "kernel": _C.kernel_name(ir, "<tile IR>"),
        "version": tilewright.__version__,
        "sm": sm,
        "parameters": parameters,
        "specializations": specializations,
        "cubins": list(dict.fromkeys(variant.cubin for variant in variants)),
        "statuses": _C.launcher_statuses(),
        "launcher": _C.launcher_source(),
    }
    declarations, source = (environment.get_template(each) for each in ("kernel.h.jinja", "kernel.cpp.jinja"))
    return declarations.render(fields), source.render(fields)


def _parameter(name: str, kind: str, _divisor: int) -> dict[str, Any]:
    scalar = "ptr" if kind.startswith("ptr") else kind
    if scalar not in _C_TYPES:
        raise UnsupportedError(f"the parameter {name} has the type {kind}, which C lacks")
    return {"type": _C_TYPES[scalar], "comment": f"{name}: {kind}" if name else kind}


def _initializer(value: Any, field: str = "") -> str:
    """Part of a launch plan in C++. Its fields are those of src/launch/launch_plan.h, in their order."""
    if isinstance(value, dict):
        parts = [f".{name} = {_initializer(each, name)}" for name, each in value.items()]
    elif isinstance(value, list):
        parts = [_initializer(each) for each in value]
    elif field == "kind":
        return str(value.title().replace("_", ""))
    elif isinstance(value, str):
        plain = (
            chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
            for byte in value.encode()
        )
        return f'"{"".join(plain)}"'
    else:
        return "INT64_MIN" if value == _LEAST_INT64 else str(value).lower()
    if any(part.startswith("{") or "\n" in part for part in parts):
        return "{\n" + textwrap.indent(",\n".join(parts), "  ") + "}"
    return "{" + ", ".join(parts) + "}"


def _byte_list(data: bytes) -> str:
    lines = (data[start : start + _BYTES_IN_A_LINE] for start in range(0, len(data), _BYTES_IN_A_LINE))
    return "\n".join(f"{','.join(map(str, line))}," for line in lines)
