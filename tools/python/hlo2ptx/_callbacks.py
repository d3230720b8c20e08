"""Python callbacks in a JAX function.

JAX exports none. Here each becomes the custom call that `lower` would write, so that the compiler
can make a trap of it, drop it, or refuse it with its source line.
"""

from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from hlo2ptx._commands import Error

PRIMITIVES = ("debug_callback", "debug_print", "io_callback", "pure_callback")
TARGET = "xla_ffi_python_gpu_callback"


def callbacks_in(jaxpr: Any, seen: set[int]) -> Iterator[Any]:
    """Their primitives. A jaxpr that is called from many places is searched once."""
    seen.add(id(jaxpr))
    for equation in jaxpr.eqns:
        if equation.primitive.name in PRIMITIVES:
            yield equation.primitive
        for inner in jaxprs_in_params(equation.params):
            if id(inner) not in seen:
                yield from callbacks_in(inner, seen)


def lower_callback(context: Any, *operands: Any, **_: Any) -> Any:
    if context.tokens_in.effects():
        raise Error("a compiled program has no Python to call: remove the callback's ordered=True")
    return jax.ffi.ffi_lowering(TARGET, has_side_effect=True)(context, *operands)


def lowering_rules(jaxpr: Any) -> tuple[tuple[Any, Any], ...]:
    return tuple((each, lower_callback) for each in set(callbacks_in(jaxpr, set())))
