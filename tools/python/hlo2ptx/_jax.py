"""JAX functions and exports."""

import contextlib
import functools
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import export

from hlo2ptx import _callbacks, _shapes
from hlo2ptx._arrays import Array, dtype_of
from hlo2ptx._commands import Error, Options, pairs_of
from hlo2ptx._frameworks import to_numpy
from hlo2ptx._model import Model

# JAX records ten frames by default, and the user's own may lie beneath more of a library's.
FRAMES_RECORDED = 40


@contextlib.contextmanager
def deep_locations() -> Iterator[None]:
    before = jax.config.jax_traceback_in_locations_limit
    jax.config.update(
        "jax_traceback_in_locations_limit", FRAMES_RECORDED if before == 10 else before
    )
    try:
        yield
    finally:
        jax.config.update("jax_traceback_in_locations_limit", before)


def export_for_cuda(function: Any, examples: tuple[Any, ...], options: Options) -> export.Exported:
    targets = [*pairs_of(options.get("custom_call")), _callbacks.TARGET]
    trusted = [export.DisabledSafetyCheck.custom_call(target) for target in targets]
    with deep_locations():
        rules = _callbacks.lowering_rules(function.trace(*examples).jaxpr)
        overrides = {"_override_lowering_rules": rules} if rules else {}
        exporter = export.export(function, platforms=["cuda"], disabled_checks=trusted, **overrides)
        return exporter(*examples)


def describe(equation: Any) -> str:
    scope = str(equation.source_info.name_stack)
    name = f"{scope}/" * bool(scope) + equation.params.get("name", equation.primitive.name)
    frames = equation.source_info.traceback.frames if equation.source_info.traceback else []
    own = [each for each in frames if "-packages/" not in each.file_name]
    return f"{name} (from {own[0].file_name}:{own[0].line_num})" if own else name


def checksum_of(leaf: Any) -> int | None:
    """For an array that may be changed in place, as NumPy's may and JAX's may not."""
    return zlib.crc32(leaf.tobytes()) if isinstance(leaf, np.ndarray) else None


class JaxModel(Model):
    def __init__(
        self, source: Any, examples: tuple[Any, ...], options: Options, folder: Path
    ) -> None:
        super().__init__(folder / "module.mlirbc", examples, dict(options))
        self._traced_args = examples
        statics = getattr(getattr(source, "_jit_info", None), "static_argnums", ())
        self._statics = {position % len(examples) for position in statics if examples}
        self._example_leaves = jax.tree.leaves(self._without_statics(examples))
        if isinstance(source, export.Exported):
            self._exported = source
            can_run = export.default_export_platform() in source.platforms
            self._function = jax.jit(source.call) if can_run else None
        else:
            self._function = function = source if hasattr(source, "trace") else jax.jit(source)
            self._traced_args = self._with_ranges(function)
            self._exported = export_for_cuda(function, self._traced_args, options)
        self.module.write_bytes(self._exported.mlir_module_serialized)

        self._kept = self._exported.module_kept_var_idx
        if len(self._example_leaves) != len(self._exported.in_avals):
            self._example_leaves = [None] * len(self._exported.in_avals)
        has_weights = options.get("weights") or options.get("weight_parameters")
        self._checksums = [checksum_of(x) if has_weights else None for x in self._example_leaves]
        avals = [self._exported.in_avals[index] for index in self._kept]
        self.options["shape"] = _shapes.settle_shapes(
            avals, self.example_values(), options.get("shape")
        )
        platforms = self._exported.platforms
        if len(platforms) > 1 and "cuda" in platforms:
            self.options.setdefault("platform_index", platforms.index("cuda"))

    def _with_ranges(self, function: Any) -> tuple[Any, ...]:
        """The examples, made symbolic where `shape` gives ranges, unless they have symbols."""
        option, leaves = self.options.get("shape"), self._example_leaves
        has_ranges = any(map(_shapes.has_range, _shapes.sizes_in(option).values()))
        if not has_ranges or any(map(_shapes.is_symbolic, leaves)):
            return self.examples
        stand_in = functools.wraps(function, updated=())(lambda *_: None)
        traced = jax.jit(stand_in, static_argnums=tuple(self._statics)).trace(*self.examples)
        names = traced.jaxpr.jaxpr.debug_info.arg_names
        symbolic, self._ranges = _shapes.with_symbols(leaves, names, option)
        opened = iter(symbolic)
        return tuple(
            each if position in self._statics else jax.tree.map(lambda _: next(opened), each)
            for position, each in enumerate(self.examples)
        )

    def example_values(self) -> Sequence[Any]:
        return [self._example_leaves[index] for index in self._kept]

    def _without_statics(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """A jitted function's static arguments may be left out, or given as they were."""
        if len(args) != len(self._traced_args):
            return args
        for position in self._statics:
            fixed = self._traced_args[position]
            if args[position] != fixed:
                raise Error(f"the program was compiled for {fixed!r}, not {args[position]!r}")
        return tuple(each for i, each in enumerate(args) if i not in self._statics)

    def _with_weights(self, args: tuple[Any, ...], bound: set[int]) -> tuple[Any, ...]:
        """Puts back the arguments that are all weights, if they were left out."""
        stand_ins, first = {}, 0
        trees = self._exported.in_tree.children()[0].children()
        for position, tree in enumerate(trees):
            used = set(range(first, first := first + tree.num_leaves)).intersection(self._kept)
            if used and used <= bound:
                stand_ins[position] = tree.unflatten([None] * tree.num_leaves)
        if len(args) != len(trees) - len(stand_ins):
            return args
        rest = iter(args)
        return tuple(stand_ins[i] if i in stand_ins else next(rest) for i in range(len(trees)))

    def _is_example(self, index: int, leaf: Any) -> bool:
        return leaf is self._example_leaves[index] and checksum_of(leaf) == self._checksums[index]

    def flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], weights: Collection[int]
    ) -> list[Any]:
        bound = {self._kept[position] for position in weights}
        tree, args = self._exported.in_tree, self._without_statics(args)
        try:
            leaves = tree.flatten_up_to(
                (self._with_weights(args, bound) if bound else args, kwargs)
            )
        except ValueError as mismatch:
            given = jax.tree.structure((args, kwargs))
            raise Error(f"the program takes {tree}, but was given {given}") from mismatch
        if not all(leaves[i] is None or self._is_example(i, leaves[i]) for i in bound):
            raise Error(
                "the weights were fixed when the program was compiled, so a call cannot give "
                "others: leave their argument out, or give None for each"
            )
        return [leaves[index] for index in self._kept if index not in bound]

    def unflatten(self, results: list[Any]) -> Any:
        tree = self._exported.out_tree
        return tree.unflatten(results[len(results) - tree.num_leaves :])

    def expected(self) -> list[Array] | None:
        if self._function is None:
            return None

        # A function may donate its arguments, and the caller still wants them.
        copies = jax.tree.map(lambda x: x.copy() if isinstance(x, jax.Array) else x, self.examples)
        with jax.default_matmul_precision("highest"):
            return [to_numpy(each) for each in jax.tree.leaves(self._function(*copies))]

    def inner_types(self) -> list[np.dtype[Any]]:
        if self._function is None:
            return []
        traced = str(self._function.trace(*self._traced_args).jaxpr)
        return [dtype_of(name) for name in set(re.findall(r":(bf16|f16|f32)\[", traced))]

    def intermediates(self) -> tuple[Any, tuple[Any, ...], list[str]] | None:
        return self._open_up(self.examples)

    def _open_up(self, args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], list[str]] | None:
        if self._function is None:
            return None
        traced = self._function.trace(*args).jaxpr
        made = [
            (variable, equation)
            for equation in traced.jaxpr.eqns
            for variable in equation.outvars
            if isinstance(getattr(variable.aval, "dtype", None), np.dtype) and str(variable) != "_"
        ]
        notes = traced.jaxpr.debug_info._replace(result_paths=None)
        opened = traced.jaxpr.replace(outvars=[variable for variable, _ in made], debug_info=notes)

        def every_result(*args: Any) -> Any:
            return jax.core.eval_jaxpr(opened, traced.consts, *jax.tree.leaves(args))

        return (
            every_result,
            self._without_statics(args),
            [describe(equation) for _, equation in made],
        )
