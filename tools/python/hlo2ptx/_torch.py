"""PyTorch modules, which torchax runs as JAX functions."""

import contextlib
import inspect
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from hlo2ptx._arrays import Array
from hlo2ptx._commands import Error, Options, warn
from hlo2ptx._frameworks import dtype_name, to_numpy, to_tensor

try:
    import jax
    import torchax
    import torchax.export
    import torchax.tensor
except ImportError as missing:
    raise Error("a PyTorch module needs torchax and JAX: pip install 'hlo2ptx[torch]'") from missing

from hlo2ptx._jax import JaxModel
from hlo2ptx._shapes import is_symbolic

# The name of the argument that holds the parameters and buffers. No argument of `forward` is
# likely to have it, and a tensor's name may leave it out.
STATE = "state_dict"


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def abstract(value: Any) -> Any:
    """An array's type, for tracing. Anything else is a constant, whose place a zero keeps."""
    if not isinstance(value, torch.Tensor):
        return value if is_array(value) else 0
    dtype = jax.dtypes.canonicalize_dtype(jax.numpy.dtype(dtype_name(value)))
    return jax.ShapeDtypeStruct(tuple(value.shape), dtype)


def signature_of(module: torch.nn.Module) -> inspect.Signature:
    """JAX names the parameters after this."""
    state = inspect.Parameter(STATE, inspect.Parameter.POSITIONAL_ONLY)
    own = inspect.signature(module.forward).parameters.values()
    return inspect.Signature([state, *own])


def needs_64_bits(value: Any) -> bool:
    """JAX would otherwise round a double, and drop the high bits of an integer."""
    if dtype_name(value) not in ("int64", "uint64"):
        return dtype_name(value) in ("float64", "complex128")
    if isinstance(value, jax.ShapeDtypeStruct):
        return False
    array = to_numpy(value)
    return bool((array.astype(f"{array.dtype.kind}4") != array).any())


@contextlib.contextmanager
def attributes_kept(module: torch.nn.Module) -> Iterator[None]:
    """What a module stores in itself while it is traced, such as a cache, would break it later."""
    tables = [
        table
        for each in module.modules()
        for table in (vars(each), each._buffers, each._parameters)
    ]
    copies = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)


class Caller(torch.nn.Module):
    """Calls a module as its user would. torchax alone calls `forward`, which skips the hooks."""

    PREFIX = "module."  # of its tensors' names

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module
        self.changed_buffers: list[str] = []

    def forward(self, *args: Any) -> Any:
        before = self.buffer_values()
        made = self.module(*args)
        after = self.buffer_values()
        self.changed_buffers = [name for name in before if after.get(name) is not before[name]]
        return made

    def buffer_values(self) -> dict[str, Any]:
        """An operation in place gives a tensor of torchax a new array of JAX."""
        return {
            name: each.jax() if isinstance(each, torchax.tensor.Tensor) else each
            for name, each in self.module.named_buffers()
        }


class TorchModel(JaxModel):
    """Its parameters and buffers are weights, with the values that they have now."""

    def __init__(
        self, module: torch.nn.Module, examples: tuple[Any, ...], options: Options, folder: Path
    ) -> None:
        is_training = any(
            each.training
            and ("Dropout" in type(each).__name__ or "BatchNorm" in type(each).__name__)
            for each in module.modules()
        )
        if is_training:
            warn("the module is in training mode: call its eval() first")
        self._module, self._inputs = module, examples
        leaves, self._input_tree = jax.tree.flatten(examples)
        self._constants = {i: leaf for i, leaf in enumerate(leaves) if not is_array(leaf)}
        if any(map(is_symbolic, leaves)):
            raise Error("a module's examples are tensors; give the sizes that vary with shape=")

        tensors = [*module.parameters(), *module.buffers(), *filter(is_array, leaves)]
        self._is_wide = jax.config.jax_enable_x64 or any(map(needs_64_bits, tensors))
        with jax.enable_x64(self._is_wide):
            caller = Caller(module)
            state, self._forward = torchax.extract_jax(caller)
            self._state = {name.removeprefix(Caller.PREFIX): each for name, each in state.items()}
            function = self._as_function()
            super().__init__(
                function, (self._state, *jax.tree.map(abstract, examples)), options, folder
            )
        if caller.changed_buffers and not is_training:
            warn(
                f"the module changes its buffer {caller.changed_buffers[0]}, but each run of the "
                "program starts from the value that it has now: make it an argument and a result"
            )
        self.examples = examples
        uses_state = any(index < len(jax.tree.leaves(self._state)) for index in self._kept)
        if uses_state and not options.get("weights"):
            defaults = {"weight_parameters": f"{STATE}[*", "external_weights": False}
            self.options = defaults | self.options

    def _as_function(self) -> Any:
        def function(state: Any, *args: Any) -> Any:
            leaves = [self._constants.get(i, leaf) for i, leaf in enumerate(jax.tree.leaves(args))]
            given = self._input_tree.unflatten(leaves)
            if any(map(is_symbolic, leaves)):
                made = self._forward_by_export(state, given)
            else:
                tensors = {Caller.PREFIX + name: each for name, each in state.items()}
                with attributes_kept(self._module):
                    made = self._forward(tensors, given)

            # JAX knows none of the classes that PyTorch's libraries return.
            found, self._output_tree = pytree.tree_flatten_with_path(made)
            self._output_keys = [pytree.keystr(path) for path, _ in found]
            named = {pytree.keystr(path): leaf for path, leaf in found}
            return named.get("", named)

        function.__name__ = type(self._module).__name__
        function.__signature__ = signature_of(self._module)  # type: ignore[attr-defined]
        return function

    def _forward_by_export(self, state: Any, args: tuple[Any, ...]) -> Any:
        """torchax alone would tell the module that each symbolic size is 1, as in x.size(0)."""
        dims = {
            name: torch.export.Dim(name, min=each[0], max=each[-1])
            for name, each in self._ranges.items()
        }
        varying = torch.export.ShapesCollection()

        def example_of(given: Any, leaf: Any) -> Any:
            """At the greatest sizes, since PyTorch takes a size of 1 for fixed; with no values."""
            if not is_symbolic(leaf):
                return to_tensor(given)
            own = [dims.get(str(size), torch.export.Dim.STATIC) for size in leaf.shape]
            sizes = [self._ranges.get(str(size), [size])[-1] for size in leaf.shape]
            example = to_tensor(given).new_empty(sizes)
            varying[example] = own
            return example

        examples = jax.tree.map(example_of, self._inputs, args)
        program = torch.export.export(self._module, examples, dynamic_shapes=varying)
        _, tensors, function = torchax.export.exported_program_to_jax(program, export_raw=True)

        # The program also has the tensors that are neither parameters nor buffers.
        own = dict([*self._module.named_parameters(), *self._module.named_buffers()])
        weights = {id(own[name]): value for name, value in state.items() if name in own}
        values = [
            weights[id(each)] if id(each) in weights else jax.numpy.asarray(to_numpy(each))
            for each in tensors
        ]
        return pytree.tree_unflatten(function(values, args), program.call_spec.out_spec)

    def flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], weights: Collection[int]
    ) -> list[Any]:
        leaves, tree = jax.tree.flatten(args)
        if kwargs or tree != self._input_tree:
            raise Error(f"the program takes {self._input_tree} in order, but was given {tree}")
        for index, constant in self._constants.items():
            if leaves[index] != constant:
                raise Error(f"the program was compiled for {constant!r}, not {leaves[index]!r}")
            leaves[index] = 0
        return super().flatten((self._state, *tree.unflatten(leaves)), {}, weights)

    def unflatten(self, results: list[Any]) -> Any:
        named = super().unflatten([to_tensor(each) for each in results])
        if not isinstance(named, dict):
            return named
        return pytree.tree_unflatten([named[key] for key in self._output_keys], self._output_tree)

    def expected(self) -> list[Array] | None:
        # A module may write to its arguments and its buffers, and the caller still wants them.
        with torch.no_grad():
            inputs = pytree.tree_map(to_tensor, self._inputs)
            inputs = pytree.tree_map_only(torch.Tensor, torch.clone, inputs)
            buffers = {name: each.clone() for name, each in self._module.named_buffers()}
            made = torch.func.functional_call(self._module, buffers, inputs)
        found, _ = pytree.tree_flatten_with_path(made)
        named = {pytree.keystr(path): leaf for path, leaf in found}
        return [to_numpy(each) for each in jax.tree.leaves(named)]

    def inner_types(self) -> list[Any]:
        with jax.enable_x64(self._is_wide):
            return super().inner_types()

    def intermediates(self) -> tuple[Any, tuple[Any, ...], list[str]] | None:
        if self._is_wide:
            return None
        inputs = jax.tree.map(lambda x: to_numpy(x) if is_array(x) else 0, self._inputs)
        return self._open_up((self._state, *inputs))
