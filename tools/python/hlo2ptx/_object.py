"""Loads the object file that the compiler writes, so that what runs here is what ships.

A program is tables of data, which the runtime interprets. Loading them takes no linker: the file is
mapped, and each pointer in it is given its address.
"""

import ctypes
import mmap
import struct
from pathlib import Path
from typing import NamedTuple

from hlo2ptx._commands import Error

SYMBOL_TABLE, RELOCATIONS, ZEROS = 2, 4, 8  # types of section
POINTERS = {1, 257}  # R_X86_64_64 and R_AARCH64_ABS64; the other relocations are of code


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    target: int


class Symbol(NamedTuple):
    name: int
    section: int  # 0 if the application defines it
    offset: int


class LoadedObject:
    """The addresses last as long as this does."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._file = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        start, size, count = struct.unpack_from("<Q10xHH", self._file, 0x28)
        self._sections = [
            Section(*struct.unpack_from("<IIQQQQII", self._file, start + i * size))
            for i in range(count)
        ]
        self._zeros = ctypes.create_string_buffer(
            max((each.size for each in self._sections if each.type == ZEROS), default=0)
        )
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._file))
        table = next(each for each in self._sections if each.type == SYMBOL_TABLE)
        self._names = self._base + self._sections[table.link].offset
        self._symbols = [Symbol(*row) for row in struct.iter_unpack("<I2xHQ8x", self._read(table))]
        for section in self._sections:
            if section.type == RELOCATIONS:
                self._relocate(section)

    def address_of(self, name: str) -> int:
        return next(self._locate(each) for each in self._symbols if self._name_of(each) == name)

    def _read(self, section: Section) -> bytes:
        return self._file[section.offset : section.offset + section.size]

    def _name_of(self, symbol: Symbol) -> str:
        return ctypes.string_at(self._names + symbol.name).decode()

    def _locate(self, symbol: Symbol) -> int:
        if symbol.section == 0:
            return address_in_process(self._name_of(symbol))
        section = self._sections[symbol.section]
        if section.type == ZEROS:  # all of which are only read, and so can share
            return ctypes.addressof(self._zeros) + symbol.offset
        return self._base + section.offset + symbol.offset

    def _relocate(self, table: Section) -> None:
        start = self._sections[table.target].offset
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", self._read(table)):
            if kind in POINTERS:
                address = self._locate(self._symbols[symbol]) + addend
                struct.pack_into("<Q", self._file, start + offset, address)


def address_in_process(name: str) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(None), name))
    except ValueError:
        raise Error(
            f"the custom call's function {name} is not in this process: load its library first, "
            "with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"
        ) from None
