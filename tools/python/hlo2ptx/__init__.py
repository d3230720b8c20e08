"""Compiles JAX and PyTorch models to NVIDIA PTX and a linkable object.

program = hlo2ptx.compile(f, params, x)
y = program(params, x)
hlo2ptx.check(f, params, x)
program.save("model")
"""

from importlib.metadata import version as _version

from hlo2ptx._check import CheckError, check
from hlo2ptx._commands import PREFIX, Error
from hlo2ptx._program import Program, compile
from hlo2ptx._table import Table

__all__ = ["PREFIX", "CheckError", "Error", "Program", "Table", "check", "compile"]
__version__ = _version("hlo2ptx")
