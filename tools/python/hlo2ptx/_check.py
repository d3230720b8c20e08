"""Holds a program to its framework, and finds the operation that is to blame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hlo2ptx._arrays import Array, is_integral
from hlo2ptx._commands import Error, Options
from hlo2ptx._program import Program
from hlo2ptx._table import Row, Table

# How far an element may be off, as a share of itself plus its array's typical magnitude. In f32
# that allows for tf32, unless the program is exact.
TOLERANCE_IN_F64, TOLERANCE_IN_EXACT_F32, TOLERANCE_IN_F32 = 1e-9, 1e-4, 1e-2
ULPS_OF_NARROW_FLOATS = 8

# The options that bear on a function's numbers, whatever its parameters are.
NUMERICAL_OPTIONS = "arch custom_call deterministic drop_callbacks libdevice math precision".split()


class CheckError(Error, AssertionError):
    """The numbers differ, or an operation makes a NaN or an infinity."""

    __module__ = "hlo2ptx"


class Tolerance(NamedTuple):
    rtol: float | None
    atol: float | None
    by_default: float

    def allowed(self, expected: Array) -> Array:
        sizes = np.where(np.isfinite(expected), np.abs(expected), 0)
        relative = self.by_default if self.rtol is None else self.rtol
        typical = np.mean(sizes) if sizes.size else 0
        return np.asarray(
            relative * sizes + (relative * typical if self.atol is None else self.atol)
        )


def default_tolerance(dtypes: Sequence[np.dtype[Any]], options: Options) -> float:
    """That of the coarsest float among these."""
    epsilon = max(
        (float(ml_dtypes.finfo(each).eps) for each in dtypes if not is_integral(each)), default=0
    )
    if epsilon < np.finfo(np.float32).eps:
        return TOLERANCE_IN_F64
    is_exact = options.get("precision") == "exact"
    narrow = min(ULPS_OF_NARROW_FLOATS * epsilon, max(0.1, epsilon))
    return max(narrow, TOLERANCE_IN_EXACT_F32 if is_exact else TOLERANCE_IN_F32)


def compare(name: str, ours: Array, theirs: Array, tolerance: Tolerance) -> Row:
    if ours.shape != theirs.shape:
        raise CheckError(f"{name} has the shape {ours.shape}, where {theirs.shape} is expected")
    is_exact = is_integral(ours.dtype) and is_integral(theirs.dtype)
    wide = np.complex128 if ours.dtype.kind == "c" else np.float64
    got, expected = ours.astype(wide), theirs.astype(wide)
    with np.errstate(all="ignore"):
        same = (
            ours == theirs if is_exact else (got == expected) | (np.isnan(got) & np.isnan(expected))
        )
        errors = np.where(same, 0, np.abs(got - expected))
        wrong = ~same & (is_exact | ~(errors <= tolerance.allowed(expected)))
    row = {"result": name, "worst_error": float(errors.max(initial=0)), "wrong": int(wrong.sum())}
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        row["first"] = f"it has {ours[at]} at {list(at)}, where {theirs[at]} is expected"
    return row


def complaint(row: Row) -> str:
    count = f"{row['wrong']} element{'s' * (row['wrong'] > 1)}"
    return f"{row['result']} differs in {count}: {row['first']}"


def first_departure(program: Program, tolerance: Tolerance, options: Options) -> Row | None:
    """Compiles a function that returns the result of each operation, and compares them in order."""
    opened = program._model.intermediates()
    if opened is None:
        return None
    function, examples, names = opened
    kept = {key: value for key, value in options.items() if key in NUMERICAL_OPTIONS}
    every = Program(function, examples, program._device, kept)
    pairs = zip(names, every(*examples), every._model.expected() or (), strict=True)
    rows = (compare(name, np.asarray(ours), theirs, tolerance) for name, ours, theirs in pairs)
    return next((row for row in rows if row["wrong"]), None)


def check(
    source: Any,
    /,
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    device: str | None = None,
    **options: Any,
) -> Table:
    """Compiles and runs a model, and compares its results with its framework's on `args`.

    A module's file, or an export for another platform, is compared with the reference evaluator.
    Integers must be equal, and a float within `atol + rtol * abs(expected)`.

    Args:
        source: As for `compile`; and so are `device` and the options.
        *args: Its arguments, which must have values.
        rtol: The default suits the coarsest float that the model computes in.
        atol: The default is `rtol` times the mean magnitude of the expected array.

    Returns:
        The worst error of each result.

    Raises:
        CheckError: It names the first operation that departs, or that makes a NaN or an infinity
            which a result then has.
    """
    program = Program(source, args, device, options)
    tables, values = program._tables, program._on_host(program._inputs(args, {}))
    results, expected = program._run(values), program._model.expected()
    judge = "the reference evaluator" if expected is None else "the framework"
    if expected is None:
        expected = program._run_by_command(values, device="reference")
    dtypes = [each.dtype for each in tables.parameters + tables.results]
    dtypes += program._model.inner_types()
    tolerance = Tolerance(rtol, atol, default_tolerance(dtypes, options))
    rows = [
        compare(each.name, ours, theirs, tolerance)
        for each, ours, theirs in zip(tables.results, results, expected, strict=True)
    ]
    wrong = next((row for row in rows if row["wrong"]), None)
    if wrong or not all(np.isfinite(each).all() for each in results):
        try:
            program._run_by_command(values, check=True)
        except Error as finding:
            raise CheckError(
                "\n".join([*finding.args, *map(complaint, filter(None, [wrong]))])
            ) from None
    if not wrong:
        return Table(rows, {"compared_with": judge}, "worst_error")
    first = first_departure(program, tolerance, options)
    lines = [f"the first operation to depart from {judge}: {complaint(first)}"] if first else []
    lines.append(complaint(wrong))
    lines.append("Each kernel is within the manual's bounds on its own inputs.")
    if options.get("precision") != "exact":
        lines[-1] += ' Roundings may have grown: try precision="exact".'
    if atol is None:
        lines[-1] += " A result whose terms cancel to nearly nothing needs an atol."
    raise CheckError("\n".join(lines))
