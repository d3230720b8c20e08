"""The option `shape`, for a function or an export of JAX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax import export

from hlo2ptx._commands import Error, pairs_of, spell_value


def sizes_in(option: Any) -> dict[str, list[str]]:
    """For each parameter or symbol, its sizes as the command takes them: "8" or "1..64"."""
    return {name: spell_value(sizes).split(",") for name, sizes in pairs_of(option).items()}


def has_range(sizes: Sequence[str]) -> bool:
    return any(".." in size for size in sizes)


def range_of(size: str) -> range:
    ends = re.fullmatch(r"(\d+)\.\.(?:\d+\.\.)*(\d+)", size)
    if not ends or not 0 < int(ends[1]) <= int(ends[2]):
        raise Error(f"a range of sizes rises from 1 or more, as 1..64 does; {size} does not")
    return range(int(ends[1]), int(ends[2]) + 1)


def is_symbolic(leaf: Any) -> bool:
    return any(map(export.is_symbolic_dim, getattr(leaf, "shape", ())))


def words_in(name: str) -> tuple[str, ...]:
    """What x['a'][0] and x_a_0 have in common."""
    return tuple(re.findall(r"[^\W_]+", name))


def with_symbols(
    leaves: Sequence[Any], names: Sequence[str], option: Any
) -> tuple[list[Any], dict[str, range]]:
    """The examples, with a symbol for each size that is given a range; and the symbols' ranges.

    Sizes share a symbol if they have the same range, and are equal in the examples.
    """
    given = {words_in(name): sizes for name, sizes in sizes_in(option).items()}
    symbols: dict[tuple[str, int], str] = {}
    specs: dict[int, str] = {}
    for number, (leaf, name) in enumerate(zip(leaves, names, strict=True)):
        sizes = given.get(words_in(name)) or given.get((f"arg{number}",), [])
        if has_range(sizes) and len(sizes) == len(getattr(leaf, "shape", ())):
            specs[number] = ",".join(
                symbols.setdefault((size, own), f"size{len(symbols)}") if ".." in size else "_"
                for size, own in zip(sizes, leaf.shape, strict=True)
            )
    ranges = {symbol: range_of(size) for (size, _), symbol in symbols.items()}
    bounds = [f"{symbol} >= {each[0]}" for symbol, each in ranges.items()]
    bounds += [f"{symbol} <= {each[-1]}" for symbol, each in ranges.items()]
    scope, opened = export.SymbolicScope(bounds), list(leaves)
    for number, spec in specs.items():
        shape = export.symbolic_shape(spec, scope=scope, like=leaves[number].shape)
        dtype = jax.dtypes.canonicalize_dtype(leaves[number].dtype, allow_extended_dtype=True)
        opened[number] = jax.ShapeDtypeStruct(shape, dtype)
    return opened, ranges


def symbols_in(formula: str) -> set[str]:
    return set(re.findall(r"\b[^\W\d]\w*\b(?!\()", formula))


def size_of(formula: str, symbols: Mapping[str, str]) -> str | None:
    """A symbolic size's value, or None if a symbol in it has none. JAX printed the formula."""
    if formula in symbols:
        return symbols[formula]
    names = {"floordiv": int.__floordiv__, "mod": int.__mod__, "max": max, "min": min}
    values = {name: int(size) for name, size in symbols.items() if size.isdigit()}
    try:
        return str(eval(formula.replace("^", "**"), {"__builtins__": {}}, names | values))
    except NameError:
        return None


def settle_shapes(avals: Sequence[Any], examples: Sequence[Any], option: Any) -> dict[str, Any]:
    """The option for the command. A symbol that it gives no size has that of the examples."""
    given = sizes_in(option)
    formulas = [[str(size) for size in each.shape] for each in avals]
    symbolic = {size for each in formulas for size in each if not size.isdigit()}
    names = set().union(*map(symbols_in, symbolic))
    if any(has_range(sizes) for name, sizes in given.items() if name not in names):
        return given  # any size of the examples may be tied to that range
    symbols = {name: ",".join(given.pop(name)) for name in sorted(names) if name in given}
    for each, example in zip(formulas, examples, strict=True):
        for formula, size in zip(each, getattr(example, "shape", ()), strict=False):
            if formula in symbolic and isinstance(size, int):
                symbols.setdefault(formula, str(size))
    if has_range(list(symbols.values())):
        return {name: size for name, size in symbols.items() if name in names} | given

    # Bytecode has the symbols' names only in its assertions, which an export may lack.
    shapes = {
        f"arg{number}": [size_of(formula, symbols) for formula in each]
        for number, each in enumerate(formulas)
        if symbolic.intersection(each)
    }
    return {name: sizes for name, sizes in shapes.items() if None not in sizes} | given
