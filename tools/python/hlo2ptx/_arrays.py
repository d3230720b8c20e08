"""Arrays on the host: their types, and their bytes as a program has them."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hlo2ptx._commands import Error

Array = np.ndarray[Any, Any]

# In each file of weights that the package writes, so that it replaces no other.
WEIGHTS_MARK = b'{"__metadata__": {"written_by": "hlo2ptx"}'


def dtype_of(element: str) -> np.dtype[Any]:
    """NumPy's type for one of HLO's, such as "f32" or "f8e4m3fn"."""
    if element == "pred":
        return np.dtype(np.bool_)
    kinds = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}
    kind, bits, layout = re.split(r"(\d+)", element, maxsplit=1)
    name = kinds[kind] + bits + (f"_{layout}" if layout else "")
    return np.dtype(getattr(ml_dtypes, name, name))


def is_integral(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("bool", "int", "uint"))


class ArrayType(NamedTuple):
    """A parameter or a result."""

    name: str
    element: str
    shape: tuple[int, ...]
    layout: tuple[int, ...]  # the dimensions, from the fastest varying to the slowest
    bytes: int

    def __str__(self) -> str:
        return f"{self.element}[{','.join(map(str, self.shape))}]"

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.element)

    @property
    def is_plain(self) -> bool:
        """Does it lie as a C-contiguous NumPy array does?"""
        return self._per_byte == 1 and list(self.layout) == sorted(self.layout, reverse=True)

    @property
    def _per_byte(self) -> int:
        return {"s2": 4, "u2": 4, "s4": 2, "u4": 2, "f4e2m1fn": 2}.get(self.element, 1)

    @property
    def _shifts(self) -> Array:
        return np.arange(0, 8, 8 // self._per_byte, dtype=np.uint8)

    def convert(self, array: Array) -> Array:
        """By value: floats are rounded, and nothing else may change."""
        wanted, given = self.dtype, array.dtype
        if (
            array.shape != self.shape
            or (given.kind not in "biufc" and not hasattr(ml_dtypes, given.name))
            or (is_integral(wanted) and not is_integral(given))
            or (given.kind == "c" and wanted.kind != "c")
        ):
            raise Error(f"{self.name} is {self}, but was given {given}{list(array.shape)}")
        if given == wanted:
            return array
        with np.errstate(all="ignore"):
            made = array.astype(wanted)
            if is_integral(given):
                fits = (made.real.astype(given) == array) & ((made.real < 0) == (array < 0))
            else:
                fits = np.isfinite(made) == np.isfinite(array)
        if not fits.all():
            raise Error(f"{self.name} is {self}, which cannot hold {array[~fits].flat[0]}")
        return made

    def pack(self, array: Array) -> Array:
        """The bytes of an array of this type."""
        data = np.ascontiguousarray(array.transpose(self.layout[::-1])).reshape(-1).view(np.uint8)
        if self._per_byte == 1:
            return data
        groups = np.pad(data, (0, -data.size % self._per_byte)).reshape(-1, self._per_byte)
        mask = np.uint8((1 << 8 // self._per_byte) - 1)
        return np.asarray(np.bitwise_or.reduce((groups & mask) << self._shifts, axis=1))

    def unpack(self, data: Array) -> Array:
        if self._per_byte > 1:
            mask = np.uint8((1 << 8 // self._per_byte) - 1)
            data = (data[:, None] >> self._shifts & mask).reshape(-1)[: math.prod(self.shape)]
        order = self.layout[::-1]
        stored = data.view(self.dtype).reshape([self.shape[axis] for axis in order])
        return stored.transpose([order.index(axis) for axis in range(len(order))])


def write_weights(path: Path, tensors: Mapping[str, Array]) -> None:
    """Writes a .safetensors file. A type that the format lacks is widened, and loads as itself."""
    spellings = {"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64", "float8_e5m2": "F8_E5M2"}
    spellings |= {"float8_e4m3fn": "F8_E4M3"}
    spellings |= {f"float{bits}": f"F{bits}" for bits in (16, 32, 64)}
    spellings |= {f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)}
    spellings |= {f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)}
    header: dict[str, Any] = json.loads(WEIGHTS_MARK + b"}")
    arrays, size = [], 0
    for name, array in tensors.items():
        if array.dtype.name not in spellings:
            if array.dtype.itemsize > 1:
                raise Error(f"{name} cannot be a weight, since safetensors has no {array.dtype}")
            array = array.astype(np.int8 if is_integral(array.dtype) else np.float32)
        header[name] = {
            "dtype": spellings[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [size, size := size + array.nbytes],
        }
        arrays.append(array)
    table = json.dumps(header).encode()
    table += b" " * (-len(table) % 8)
    with path.open("wb") as file:
        file.write(len(table).to_bytes(8, "little") + table)
        for array in arrays:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def is_our_weights_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8 + len(WEIGHTS_MARK))[8:] == WEIGHTS_MARK
