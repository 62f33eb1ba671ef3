"""cuTile Python's calling convention: the signature that arguments need, and the parameters they become."""

import ctypes
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation

from tilewright._errors import UnsupportedError, UserError
from tilewright._tileir import arrays

_ALIGNMENT = 16


@dataclasses.dataclass(frozen=True)
class Parameter:
    kind: str
    """As in a Triton signature."""
    value: Any
    """A number, or for a pointer the array that it points into."""

    def for_executor(self) -> tuple[int, int, int]:
        if self.kind == "*i8":
            array = arrays.describe(self.value)
            return array.address, *array.storage
        if self.kind == "fp32":
            return int.from_bytes(bytes(ctypes.c_float(self.value)), "little"), 0, 0
        return self.value % 2**64, 0, 0


class Call:
    """The arguments of one launch. If `specialize`, the signature tells which of them are aligned."""

    def __init__(self, kernel: Any, arguments: Sequence[Any], device: str, specialize: bool) -> None:
        function = kernel._annotated_function
        names = list(function.pysig.parameters)
        self.name: str = function.pyfunc.__name__
        self.parameters: list[Parameter] = []
        self._copies: list[tuple[Any, Any]] = []
        self._device = device
        self._specialize = specialize
        if len(arguments) != len(names):
            raise UserError(f"{self.name} takes {len(names)} arguments, not {len(arguments)}")
        constraints = []
        for name, annotation, value in zip(names, function.parameter_annotations, arguments, strict=True):
            try:
                constraints.append(self._add(annotation, value))
            except UserError as error:
                raise type(error)(f"{self.name}: argument {name}: {error}") from None
        convention = compilation.CallingConvention.cutile_python_v2()
        self.signature = compilation.KernelSignature(constraints, convention, self.name)

    def check_read_only_arrays(self) -> None:
        if any(array.tobytes() != copy.tobytes() for array, copy in self._copies):
            raise UserError(f"{self.name} wrote to an array that is read-only. The array is unchanged")

    def _writable(self, value: Any) -> Any:
        """A store to read-only memory would end the process, so the kernel gets a copy."""
        if not hasattr(value, "ctypes") or value.flags.writeable:
            return value
        self._copies.append((value, value.copy()))
        return self._copies[-1][1]

    def _add(self, annotation: Any, value: Any) -> Any:
        if isinstance(value, tuple):
            members = getattr(annotation, "items", None) or [getattr(annotation, "each", annotation)] * len(
                value
            )
            if len(members) != len(value):
                raise UserError(f"it must be a tuple of {len(members)}")
            return compilation.TupleConstraint(list(map(self._add, members, value)))
        if annotation.KIND != "leaf":
            raise UserError("it must be a tuple")
        if isinstance(value, list):
            return self._add_list(annotation.list and annotation.list.element, [*map(self._writable, value)])
        if arrays.is_array(value) and not annotation.constant:
            return self._add_array(annotation.array, self._writable(value))
        if hasattr(value, "__array_interface__") and value.ndim == 0:
            value = value.item()
        if not isinstance(value, bool | int | float):
            raise UserError(f"a {type(value).__name__} cannot be passed here")
        if annotation.constant:
            return compilation.ConstantConstraint(value)
        if isinstance(value, bool | float):
            is_flag = isinstance(value, bool)
            self.parameters.append(Parameter("i1" if is_flag else "fp32", value))
            return compilation.ScalarConstraint(ct.bool_ if is_flag else ct.float32)
        dtype = annotation.scalar.dtype if annotation.scalar else ct.int32
        self._add_integers(dtype, [value])
        return compilation.ScalarConstraint(dtype)

    def _add_integers(self, dtype: Any, numbers: Sequence[int]) -> None:
        for number in numbers:
            if not -(2 ** (dtype.bitwidth - 1)) <= number < 2 ** (dtype.bitwidth - 1):
                raise UserError(f"{number} does not fit an {dtype.name}")
            self.parameters.append(Parameter(f"i{dtype.bitwidth}", number))

    def _add_array(self, annotation: Any, value: Any) -> Any:
        array = self._describe(value)
        constraint = self._constraint(annotation, [array])
        self.parameters.append(Parameter("*i8", value))
        self._add_integers(constraint.index_dtype, array.shape + array.strides)
        return constraint

    def _add_list(self, annotation: Any, values: list[Any]) -> Any:
        import numpy

        members = [self._describe(value) for value in values if arrays.is_array(value)]
        if len(members) < len(values) or len({(array.dtype, len(array.shape)) for array in members}) != 1:
            raise UserError("a list must hold arrays of one type and rank, and at least one")
        table: Any = numpy.array([(a.address, *a.shape, *a.strides) for a in members], numpy.int64)
        if hasattr(values[0], "data_ptr"):
            import torch

            table = torch.from_numpy(table).to(values[0].device)
        self.parameters += [Parameter("*i8", table), Parameter("i32", len(values))]
        element = self._constraint(annotation, members)
        return compilation.ListConstraint(element, alias_groups=(), elements_may_alias=True)

    def _describe(self, value: Any) -> arrays.Array:
        array = arrays.describe(value)
        if array.device != self._device:
            raise UserError(f"it is on {array.device}, but this backend takes arrays on {self._device}")
        return array

    def _constraint(self, annotation: Any, members: Sequence[arrays.Array]) -> Any:
        """What holds for all of `members`."""
        name = members[0].dtype
        dtype = getattr(ct, "bool_" if name == "bool" else name, None)
        if not isinstance(dtype, ct.DType) or (dtype.bitwidth < 8 and name != "bool"):
            raise UnsupportedError(f"cuTile has no arrays of {name}")
        shapes = list(zip(*(array.shape for array in members), strict=True))
        strides = list(zip(*(array.strides for array in members), strict=True))
        rank = len(shapes)
        fixed_sizes = {axis % rank for axis in annotation.static_shape_dims} if annotation else set()
        fixed_strides = {axis % rank for axis in annotation.static_stride_dims} if annotation else set()
        fixed_strides = fixed_strides or {axis for axis in range(rank) if set(strides[axis]) == {1}}

        def constants(columns: list[tuple[int, ...]], axes: set[int]) -> list[int | None]:
            if any(len(set(columns[axis])) > 1 for axis in axes):
                raise UserError("the arrays differ in a size or a stride that is annotated as static")
            return [column[0] if axis in axes else None for axis, column in enumerate(columns)]

        def divisor(numbers: Sequence[int]) -> int:
            return math.gcd(_ALIGNMENT, *numbers) if self._specialize else 1

        return compilation.ArrayConstraint(
            dtype,
            rank,
            index_dtype=annotation.index_dtype if annotation else ct.int32,
            stride_lower_bound_incl=0,
            alias_groups=(),
            may_alias_internally=True,
            stride_constant=constants(strides, fixed_strides),
            shape_constant=constants(shapes, fixed_sizes),
            stride_divisible_by=list(map(divisor, strides)),
            shape_divisible_by=list(map(divisor, shapes)),
            base_addr_divisible_by=divisor([array.address for array in members]),
        )
