"""Where the elements of a numpy array or a torch tensor are. It imports neither library."""

import dataclasses
from typing import Any

from tilewright._errors import UserError


@dataclasses.dataclass(frozen=True)
class Array:
    address: int
    dtype: str
    """As numpy, ml_dtypes and torch all spell it: "float16", "bfloat16", "float8_e4m3fn"."""
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    device: str

    @property
    def storage(self) -> tuple[int, int]:
        """The addresses from its first element up to the end of its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.address, self.address + (0 if 0 in self.shape else (last + 1) * self.itemsize)


def is_array(value: object) -> bool:
    # A numpy scalar has the array interface too, but its address is that of a temporary.
    return hasattr(value, "data_ptr") or (hasattr(value, "__array_interface__") and hasattr(value, "ctypes"))


def describe(value: Any) -> Array:
    shape = tuple(value.shape)
    if hasattr(value, "data_ptr"):
        dtype = str(value.dtype).removeprefix("torch.")
        return Array(value.data_ptr(), dtype, value.element_size(), shape, value.stride(), value.device.type)
    if any(stride < 0 or stride % value.itemsize for stride in value.strides):
        raise UserError(f"an array's strides must be whole elements and not negative, unlike {value.strides}")
    if not value.dtype.isnative:
        raise UserError("an array must be in this machine's byte order")
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return Array(value.ctypes.data, value.dtype.name, value.itemsize, shape, strides, "cpu")
