"""The runtime library, as hlo2ptx/runtime.h declares it."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

from hlo2ptx._arrays import ArrayType
from hlo2ptx._commands import PREFIX, Error, warn
from hlo2ptx._object import LoadedObject

NO_DRIVER, NO_DEVICE, TOO_OLD = 2, 3, 4  # statuses
LOG_WARNING = 1
SYSTEM_DRIVER = "libcuda.so.1"
SIMULATOR = str(PREFIX / "lib" / "libhlo2ptx-sim.so")

Log = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)


class NeedsAnotherSimulator(Error):
    """A process has one simulator, which stands for one GPU."""


class LoadOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("device", c_int64),
        ("context", c_void_p),
        ("driver", c_char_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("weights_file", c_char_p),
        ("weights", c_void_p),
        ("weights_bytes", c_size_t),
        ("allocate", c_void_p),
        ("deallocate", c_void_p),
        ("log", Log),
        ("user", c_void_p),
        ("no_graphs", c_int64),
        ("communicator", c_void_p),
        ("rank", c_int64),
        ("rank_count", c_int64),
        ("nccl", c_char_p),
        ("no_ordering", c_int64),
        ("weights_files", POINTER(c_char_p)),
    ]


# The structures below are only read, so each stops at the last field that is used.


class ArrayRow(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("path", c_char_p),
        ("type", c_char_p),
        ("rank", c_int64),
        ("sizes", POINTER(c_int64)),
        ("layout", POINTER(c_int64)),
        ("bytes", c_int64),
        ("alias", c_int64),
        ("whole_rank", c_int64),
        ("whole_sizes", POINTER(c_int64)),
    ]


class SizeRow(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("array", c_int64),
        ("axis", c_int64),
        ("least", c_int64),
        ("greatest", c_int64),
    ]


class EntryRow(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("parameter_count", c_int64),
        ("result_count", c_int64),
        ("arrays", POINTER(POINTER(ArrayRow))),
        ("variant_count", c_int64),
        ("variants", c_void_p),
        ("size_count", c_int64),
        ("sizes", POINTER(SizeRow)),
    ]


class ProgramRow(ctypes.Structure):
    _fields_ = [
        ("abi_version", c_int64),
        ("name", c_char_p),
        ("entry_count", c_int64),
        ("entries", POINTER(POINTER(EntryRow))),
        ("workspace_bytes", c_int64),
        ("weight_count", c_int64),
        ("weights", c_void_p),
        ("weight_bytes", c_int64),
        ("weight_data", c_void_p),
        ("weight_sources", c_void_p),
        ("rank_count", c_int64),
    ]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(PREFIX / "lib" / "libhlo2ptx-rt.so"))
    loaded.hlo2ptx_last_error.restype = c_char_p
    loaded.hlo2ptx_device_name.restype = c_char_p
    loaded.hlo2ptx_architecture.restype = c_char_p
    loaded.hlo2ptx_array_size.restype = loaded.hlo2ptx_array_bytes.restype = c_int64
    return loaded


def require(status: int) -> None:
    if status:
        raise Error(library().hlo2ptx_last_error().decode(errors="replace"))


def type_of(row: ArrayRow) -> ArrayType:
    return ArrayType(
        name=(row.path or row.name).decode(errors="replace"),
        element=row.type.decode(),
        shape=tuple(row.whole_sizes[: row.whole_rank]),
        layout=tuple(row.layout[: row.rank]),
        bytes=row.bytes,
    )


class Signature(NamedTuple):
    """The arrays of one run, and its value for each size that is chosen at run time."""

    parameters: list[ArrayType]
    results: list[ArrayType]
    sizes: list[int]


class Tables:
    """A compiled program of one entry, on no device yet. Its arrays are at their greatest."""

    def __init__(self, path: Path, name: str) -> None:
        self._object = LoadedObject(path)
        self.program = ProgramRow.from_address(self._object.address_of(f"{name}_program"))
        self.entry = self.program.entries[0].contents
        count = self.entry.parameter_count
        arrays = [type_of(row[0]) for row in self.entry.arrays[: count + self.entry.result_count]]
        self.parameters, self.results = arrays[:count], arrays[count:]

    def signature_for(self, shapes: Sequence[Sequence[int]]) -> Signature:
        """Of a run whose inputs have these shapes. The caller is to see that they all fit."""
        sizes = [
            shapes[each.array][each.axis] if each.axis < len(shapes[each.array]) else each.greatest
            for each in self.entry.sizes[: self.entry.size_count]
        ]
        if not sizes:
            return Signature(self.parameters, self.results, sizes)
        arrays = [self._at(sizes, *each) for each in enumerate(self.parameters + self.results)]
        return Signature(arrays[: len(shapes)], arrays[len(shapes) :], sizes)

    def _at(self, sizes: Sequence[int], position: int, greatest: ArrayType) -> ArrayType:
        array = byref(self.entry), (c_int64 * len(sizes))(*sizes), c_int64(position)
        length = library().hlo2ptx_array_bytes(*array)
        require(length < 0)
        axes = map(c_int64, range(len(greatest.shape)))
        shape = tuple(library().hlo2ptx_array_size(*array, axis) for axis in axes)
        return greatest._replace(shape=shape, bytes=length)


def arguments_of(addresses: Sequence[int], sizes: Sequence[int]) -> ctypes.Array[c_void_p]:
    """As NAME_args has them: a word for each array, and then for each size."""
    return (c_void_p * (len(addresses) + len(sizes)))(*addresses, *sizes)


def unload(handle: c_void_p, *needed_until_then: object) -> None:
    library().hlo2ptx_unload(handle)


class Instance:
    """A program on one device: "gpu", "sim", or None for a GPU if there is one."""

    def __init__(
        self, tables: Tables, device: str | None, ordinal: int, weights: Sequence[str]
    ) -> None:
        self._tables = tables
        self._handle = c_void_p()
        self._warnings = heard = list[bytes]()
        log = Log(lambda _, level, words: heard.append(words) if level == LOG_WARNING else None)
        options = LoadOptions(size=ctypes.sizeof(LoadOptions), device=ordinal, log=log)
        if weights and not tables.program.weight_data:
            options.weights_files = (c_char_p * (len(weights) + 1))(*map(os.fsencode, weights))

        # A GPU that is there but does not work is an error, and no reason to simulate.
        status = NO_DEVICE if device == "sim" else self._load(options, SYSTEM_DRIVER)
        self.is_simulated = device != "gpu" and status in (NO_DRIVER, NO_DEVICE)
        if self.is_simulated and os.environ.get("HLO2PTX_SIM_PREDICT"):
            raise Error("HLO2PTX_SIM_PREDICT is set, so the simulator would compute no results")
        if self.is_simulated and (status := self._load(options, SIMULATOR)) == TOO_OLD:
            raise NeedsAnotherSimulator(library().hlo2ptx_last_error().decode(errors="replace"))
        self._require(status)
        weakref.finalize(self, unload, self._handle, tables, log)

    def __str__(self) -> str:
        architecture = library().hlo2ptx_architecture(self._handle).decode()
        name = library().hlo2ptx_device_name(self._handle).decode()
        return (
            f"{architecture} code on {'the simulator' if self.is_simulated else 'the GPU'}, {name}"
        )

    def run_on_host(self, addresses: Sequence[int], sizes: Sequence[int]) -> None:
        arrays = arguments_of(addresses, sizes)
        self._require(library().hlo2ptx_run_host(byref(self._tables.entry), self._handle, arrays))

    def run_on_device(self, addresses: Sequence[int], sizes: Sequence[int]) -> None:
        """Runs on the default stream, and waits."""
        arrays = arguments_of(addresses, sizes)
        self._require(library().hlo2ptx_run(byref(self._tables.entry), self._handle, arrays, None))
        self._require(library().hlo2ptx_synchronize(self._handle, None))

    @contextlib.contextmanager
    def uploaded(self, address: int, size: int) -> Iterator[int]:
        """A copy on the device of some bytes of the host."""
        device, length = c_void_p(), c_size_t(size)
        require(library().hlo2ptx_allocate(self._handle, byref(device), length))
        try:
            require(
                library().hlo2ptx_copy_to_device(self._handle, device, c_void_p(address), length)
            )
            yield device.value or 0
        finally:
            library().hlo2ptx_free(self._handle, device)

    def _load(self, options: LoadOptions, driver: str) -> int:
        options.driver = os.fsencode(driver)
        program = byref(self._tables.program)
        return int(library().hlo2ptx_load(program, byref(self._handle), byref(options)))

    def _require(self, status: int) -> None:
        require(status)
        while self._warnings:
            warn(self._warnings.pop(0).decode(errors="replace"))
