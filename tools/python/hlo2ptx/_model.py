"""What is compiled: a module, and how a framework's values map to its arrays."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from hlo2ptx._arrays import Array
from hlo2ptx._commands import Options
from hlo2ptx._frameworks import is_instance, is_tensor


class Model:
    """A module's file. Its arguments and results are plain arrays, in the module's order."""

    def __init__(self, module: Path, examples: tuple[Any, ...], options: Options) -> None:
        self.module = module
        self.examples = examples
        self.options = options

    def example_values(self) -> Sequence[Any]:
        """What `compile` was given for each of the module's last parameters, weights included."""
        return ()

    def flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], weights: Collection[int]
    ) -> list[Any]:
        """The values for the parameters, less the weights, which are counted from the end."""
        if kwargs:
            raise TypeError("a module's parameters are given in order, and not by keyword")
        return list(args)

    def unflatten(self, results: list[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)

    def expected(self) -> list[Array] | None:
        """The framework's results for the examples, if it can compute them."""
        return None

    def inner_types(self) -> list[Any]:
        """The floats that it computes in, as far as they are known."""
        return []

    def intermediates(self) -> tuple[Any, tuple[Any, ...], list[str]] | None:
        """A function that gives every operation's result, its arguments, and the names."""
        return None


def model_of(source: Any, examples: tuple[Any, ...], options: Options, folder: Path) -> Model:
    if isinstance(source, str | os.PathLike):
        return Model(Path(source).absolute(), examples, options)
    if isinstance(source, bytes | bytearray):
        (folder / "module").write_bytes(source)
        return Model(folder / "module", examples, options)
    if is_instance(source, "torch.nn", "Module"):
        from hlo2ptx._torch import TorchModel

        return TorchModel(source, examples, options, folder)
    if any(map(is_tensor, examples)):
        raise TypeError("a function of PyTorch's tensors must be the forward of a torch.nn.Module")
    if callable(source) or is_instance(source, "jax.export", "Exported"):
        from hlo2ptx._jax import JaxModel

        return JaxModel(source, examples, options, folder)
    raise TypeError(
        "expected a JAX function, a jax.export.Exported, a torch.nn.Module or a module's path, "
        f"not {type(source).__name__}"
    )
