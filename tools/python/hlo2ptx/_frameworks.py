"""The arrays of other libraries, on the host and on a GPU.

A library is never imported here: if one of its objects was given, it has been already.
"""

import ctypes
import sys
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hlo2ptx._arrays import Array, ArrayType

DLPACK_CUDA = 2
LEGACY_DEFAULT_STREAM = 1  # as DLPack numbers it
ALIGNMENT = 16


def is_instance(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_tensor(value: Any) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_random_key(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return bool(
        jax
        and isinstance(value, jax.Array)
        and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    )


def bare(value: Any) -> Any:
    """An array without what its framework wraps it in: a gradient's tape, or a key's type."""
    if is_tensor(value):
        return value.detach().resolve_conj().resolve_neg()
    return sys.modules["jax"].random.key_data(value) if is_random_key(value) else value


def dtype_name(value: Any) -> str:
    return str(value.dtype).removeprefix("torch.")


def to_numpy(value: Any) -> Array:
    value = bare(value)
    if not is_tensor(value):
        return np.asarray(value.get() if is_instance(value, "cupy", "ndarray") else value)
    if not hasattr(ml_dtypes, dtype_name(value)):
        return np.asarray(value.cpu().numpy())
    bits = getattr(sys.modules["torch"], f"int{8 * value.element_size()}")
    return np.asarray(value.cpu().view(bits).numpy().view(getattr(ml_dtypes, dtype_name(value))))


def to_tensor(value: Any) -> Any:
    torch = sys.modules["torch"]
    if not isinstance(value, np.ndarray):
        return value
    if not hasattr(ml_dtypes, value.dtype.name):
        return torch.from_numpy(value)
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(getattr(torch, value.dtype.name))


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Borrowed(NamedTuple):
    """Device memory, which its owner keeps for as long as the capsule lasts."""

    address: int
    capsule: object


def gpu_of(value: Any) -> int | None:
    """The number of the CUDA device that holds an array, if one does."""
    if not hasattr(value, "__dlpack_device__") or len(getattr(value, "devices", tuple)()) > 1:
        return None
    kind, number = value.__dlpack_device__()
    return int(number) if kind == DLPACK_CUDA else None


def borrow(value: Any, wanted: ArrayType) -> Borrowed | None:
    """An array's own memory on the device, unless the program needs it in another form.

    The owner sees to it that the array is ready for work on the default stream.
    """
    is_alike = dtype_name(value) == wanted.dtype.name and tuple(value.shape) == wanted.shape
    if not is_alike or not wanted.is_plain:
        return None
    capsule = value.__dlpack__(stream=LEGACY_DEFAULT_STREAM)
    tensor = DLTensor.from_address(open_capsule(capsule, b"dltensor"))
    stride = 1
    for axis in reversed(range(tensor.rank if tensor.strides and wanted.bytes else 0)):
        if wanted.shape[axis] > 1 and tensor.strides[axis] != stride:
            return None
        stride *= wanted.shape[axis]
    address = (tensor.data or 0) + tensor.byte_offset
    return None if address % ALIGNMENT else Borrowed(address, capsule)


def empty_beside(value: Any, wanted: ArrayType) -> Any:
    """A new array of the same library, on the same device; or None if it lacks the type.

    A framework takes most of a GPU's memory for its own allocator, so results come from that.
    """
    library = sys.modules["torch"] if is_tensor(value) else value.__array_namespace__()
    dtype = getattr(library, wanted.dtype.name, None)
    if dtype is None or not wanted.is_plain:
        return None
    return library.empty(wanted.shape, dtype=dtype, device=value.device)
