"""A compiled program."""

import contextlib
import functools
import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hlo2ptx import _commands, _frameworks, _reports
from hlo2ptx._arrays import Array, is_our_weights_file, write_weights
from hlo2ptx._commands import Error, Options, listed
from hlo2ptx._model import model_of
from hlo2ptx._runtime import Instance, NeedsAnotherSimulator, Signature, Tables
from hlo2ptx._table import Table

# The options that hlo2ptx-run lacks or is not to see, and those that name a file.
FOR_APPLICATIONS = ("name", "host", "external_weights", "cubin")
FILES = ("weights", "tuning", "libdevice")


def compile(source: Any, /, *args: Any, device: str | None = None, **options: Any) -> "Program":
    """Compiles a JAX function, a `jax.export.Exported`, a `torch.nn.Module` or a module's file.

    Args:
        source: What to compile. A file is given by its path, or as bytes.
        *args: Examples of its arguments: arrays or `jax.ShapeDtypeStruct`s, in pytrees. An export
            and a file need none.
        device: "gpu" or "sim". The default is `HLO2PTX_DEVICE`, or else a GPU if there is one, or
            else the simulator.
        **options: Those of the command `hlo2ptx`, with underscores for dashes:
            `precision="exact"`, `deterministic=True`, `arch=["sm_80", "sm_89"]`,
            `shape={"x": (range(1, 65), 128)}`, `weights="model.safetensors"`.

    Raises:
        Error: If it cannot be compiled.
    """
    return Program(source, args, device, options)


def is_concrete(value: Any) -> bool:
    return value is not None and not _frameworks.is_instance(value, "jax", "ShapeDtypeStruct")


def stamps_of(paths: Sequence[str | Path]) -> dict[Path, tuple[int, ...]]:
    """What changes when a file is written, for these and for the checkpoints in or beside them."""
    files = [Path(each) for each in paths]
    for path in list(files):
        if path.is_dir() or path.suffix == ".json":
            files += (path if path.is_dir() else path.parent).glob("*.safetensors*")
    found = {each: each.stat() for each in files if each.is_file()}
    return {each: (it.st_ino, it.st_size, it.st_mtime_ns) for each, it in found.items()}


def tensor_names(listing: str) -> dict[int, str]:
    """From --list-parameters: each weight's name, by its place among the parameters, from the end.

    A name leaves out its argument's, unless another parameter would then answer to it too.
    """
    rows = re.findall(
        r"^(parameter|weight) +\S+ +\S+ +(.*?)(?:  (?:.*tensor (.*)|.*))?$", listing, re.M
    )
    paths = [".".join(re.findall(r"[^][./'\"]+", path)) for _, path, _ in rows]
    answering = Counter(name for path in paths for name in {path, path.partition(".")[2]})
    return {
        place - len(rows): name if answering[name] < 2 else paths[place]
        for place, (role, _, name) in enumerate(rows)
        if role == "weight"
    }


class Program:
    """What `compile` returns. Calling it runs the object that `save` writes, in this process."""

    def __init__(
        self, source: Any, examples: tuple[Any, ...], device: str | None, options: Options
    ) -> None:
        self._device = device or os.environ.get("HLO2PTX_DEVICE") or None
        if self._device not in (None, "gpu", "sim"):
            raise Error(f"the device must be 'gpu' or 'sim', not {self._device!r}")
        self._folder = Path(tempfile.mkdtemp(prefix="hlo2ptx-"))
        weakref.finalize(self, remove_folder, self._folder, os.getpid())

        # The working folder may change before the files are read again.
        paths = {key: list(map(os.path.abspath, listed(options.get(key)))) for key in FILES}
        self._model = model_of(source, examples, options | paths, self._folder)
        self._options = dict(self._model.options)
        self._stamps = stamps_of([self._model.module, *self._options["weights"]])
        if self._options.pop("list_parameters", False):
            print(self._command("hlo2ptx", list_parameters=True), end="")
        explains = self._options.pop("explain", False)
        report = self._options.pop("report", None) or self._folder / "report.json"
        self._report_file = Path(report).absolute()
        self._weights: list[int] = []  # their places among the module's parameters, from the end
        self._own_weights: Path | None = None
        if self._options["weights"] or self._options.get("weight_parameters"):
            self._find_weights()
        self._compile()
        if explains:
            print(self._explanation, end="")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the program, and waits for it.

        Arrays on a GPU are used where they lie, and the results are then arrays of the same library
        on that GPU. Otherwise they are NumPy's, or PyTorch's for a module of PyTorch.
        """
        return self._model.unflatten(self._run(self._inputs(args, kwargs)))

    def __repr__(self) -> str:
        parameters = ", ".join(f"{each.name}: {each}" for each in self._tables.parameters)
        return f"<hlo2ptx.Program ({parameters}) -> {', '.join(map(str, self._tables.results))}>"

    @property
    def device(self) -> str:
        """Which code runs where, such as "sm_90a code on the GPU, NVIDIA H100"."""
        return str(self._instance(0))

    def save(self, prefix: str | os.PathLike[str]) -> None:
        """Writes PREFIX.h, PREFIX.o and the PTX, as `hlo2ptx -o PREFIX` does.

        External weights whose values were given to `compile` go in PREFIX.safetensors.
        """
        weights = Path(f"{prefix}.safetensors")
        own = self._own_weights if self._options.get("external_weights") else None
        if own and weights.exists() and not is_our_weights_file(weights):
            raise Error(f"cannot write {weights}: it exists, and hlo2ptx did not write it")
        self._command("hlo2ptx", "-o", os.fspath(prefix))
        if own:
            shutil.copyfile(own, weights)

    def explain(self) -> Table:
        """Each kernel: what it makes, from which operations, and why fusion stopped there."""
        return _reports.explanation_table(self._report, self._explanation)

    def predict(self, *args: Any) -> Table:
        """Each kernel's predicted time on the GPU that `arch` stands for. It needs `ptxas`.

        Arguments matter only as lengths and indices. The default is those given to `compile`.
        """
        with self._scratch() as folder:
            inputs = self._input_files(folder, args, are_optional=True)
            report = folder / "report.json"
            self._command("hlo2ptx-run", *inputs, predict=True, report=report, device=None)
            return _reports.kernel_table(json.loads(report.read_text()), "predicted_seconds")

    def benchmark(self, *args: Any, runs: int = 100, flush_l2: bool = False) -> Table:
        """Times the program and each kernel on a GPU, by default on the examples' values."""
        with self._scratch() as folder:
            report = folder / "report.json"
            profile = self._command(
                "hlo2ptx-run",
                *self._input_files(folder, args),
                output_dir=folder,
                benchmark=runs,
                flush_l2=flush_l2,
                profile=True,
                report=report,
            )
            return _reports.timing_table(json.loads(report.read_text()), profile)

    def tune(self, file: str | os.PathLike[str] | None = None, seconds: int | None = None) -> Table:
        """Times each kernel's configurations, and compiles the program again with the best.

        The times are predicted if there is no GPU. They are added to `file`, which a later
        `compile` takes as `tuning=file`; the default is the file that this one took, if any.
        """
        path = os.path.abspath(file or [*self._options["tuning"], self._folder / "tuning.json"][0])
        printed = self._command("hlo2ptx-run", tune=path, tune_seconds=seconds, tuning=None)
        self._options["tuning"] = [path]
        self._compile()
        return _reports.tuning_table(printed, path)

    # Compiling

    def _require_same_files(self) -> None:
        """They are read again, and must not make another program than the one that was tried."""
        now = stamps_of(list(self._stamps))
        for path, stamp in self._stamps.items():
            if now.get(path) != stamp:
                raise Error(f"{path} has changed since the program was compiled: compile it again")

    def _command(self, command: str, *words: str | Path, **more: Any) -> str:
        self._require_same_files()
        options = self._options
        if command == "hlo2ptx-run":
            options = {key: value for key, value in options.items() if key not in FOR_APPLICATIONS}
            options["device"] = self._device
        return _commands.run(command, [self._model.module, *words], options | more, self._folder)

    def _find_weights(self) -> None:
        """Learns which parameters are weights. If no file has them, their examples make one."""
        listing = self._command("hlo2ptx", list_parameters=True, external_weights=None)
        names = tensor_names(listing)
        self._weights = list(names)
        values = self._model.example_values()
        if self._options["weights"] or not values or not all(is_concrete(values[i]) for i in names):
            return
        self._own_weights = self._folder / "weights.safetensors"
        write_weights(self._own_weights, {names[i]: _frameworks.to_numpy(values[i]) for i in names})
        self._options |= {"weights": [self._own_weights], "weight_parameters": None}
        self._options.setdefault("external_weights", True)

    def _compile(self) -> None:
        report = self._report_file
        self._explanation = self._command(
            "hlo2ptx", "-o", self._folder / "model", name="model", explain=True, report=report
        )
        self._report = json.loads(report.read_text())
        self._instances: dict[int, Instance] = {}
        vars(self).pop("_tables", None)

    @functools.cached_property
    def _tables(self) -> Tables:
        return Tables(self._folder / "model.o", "model")

    # Running

    def _instance(self, ordinal: int) -> Instance:
        if ordinal not in self._instances:
            if self._options["weights"] and self._options.get("external_weights"):
                self._require_same_files()
            made = Instance(self._tables, self._device, ordinal, self._options["weights"])
            if self._device is None:
                announce(str(made))
            self._instances[ordinal] = made
        return self._instances[ordinal]

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        values, wanted = self._model.flatten(args, kwargs, self._weights), self._tables.parameters
        if len(values) != len(wanted):
            names = ", ".join(each.name for each in wanted)
            raise Error(f"the program takes {len(wanted)} arrays, not {len(values)}: {names}")
        for value, each in zip(values, wanted, strict=True):
            if not is_concrete(value):
                raise Error(f"{each.name} needs an array with values, not {value}")
        return [_frameworks.bare(value) for value in values]

    def _signature(self, values: Sequence[Any]) -> Signature:
        return self._tables.signature_for([np.shape(value) for value in values])

    def _on_host(self, values: Sequence[Any]) -> list[Array]:
        pairs = zip(self._signature(values).parameters, values, strict=True)
        return [wanted.convert(_frameworks.to_numpy(value)) for wanted, value in pairs]

    def _run(self, values: Sequence[Any]) -> list[Any]:
        if self._tables.program.rank_count == 1:
            with contextlib.suppress(NeedsAnotherSimulator):
                return self._run_here(values)
        return self._run_by_command(values)

    def _run_here(self, values: Sequence[Any]) -> list[Any]:
        for value in values:
            ordinal = _frameworks.gpu_of(value)
            if ordinal is not None:
                results = self._run_on_device(values, value, ordinal)
                if results is not None:
                    return results
                break
        run = self._signature(values)
        pairs = zip(run.parameters, self._on_host(values), strict=True)
        inputs = [wanted.pack(array) for wanted, array in pairs]
        outputs = [np.empty(each.bytes, np.uint8) for each in run.results]
        self._instance(0).run_on_host([data.ctypes.data for data in inputs + outputs], run.sizes)
        return [each.unpack(data) for each, data in zip(run.results, outputs, strict=True)]

    def _run_on_device(self, values: Sequence[Any], first: Any, ordinal: int) -> list[Any] | None:
        """Gives None if the arrays have to go by way of the host."""
        instance = self._instance(0 if self._device == "sim" else ordinal)
        if instance.is_simulated and hasattr(first, "__array__"):
            return None
        run = self._signature(values)
        results = [_frameworks.empty_beside(first, each) for each in run.results]
        if any(each is None for each in results):
            return None
        pairs = zip(results, run.results, strict=True)
        outputs = [_frameworks.borrow(array, wanted) for array, wanted in pairs]
        if None in outputs:
            return None
        with contextlib.ExitStack() as copies:
            inputs = []
            for value, wanted in zip(values, run.parameters, strict=True):
                memory = _frameworks.gpu_of(value) == ordinal and _frameworks.borrow(value, wanted)
                if not memory:
                    data = wanted.pack(wanted.convert(_frameworks.to_numpy(value)))
                    address = copies.enter_context(instance.uploaded(data.ctypes.data, data.size))
                    memory = _frameworks.Borrowed(address, None)
                inputs.append(memory)
            instance.run_on_device([each.address for each in inputs + outputs if each], run.sizes)
        return results

    def _scratch(self) -> contextlib.AbstractContextManager[Path]:
        return scratch_in(self._folder)

    def _save_inputs(self, folder: Path, values: Sequence[Any]) -> list[str]:
        paths = [folder / f"in{number}.npy" for number in range(len(values))]
        for path, array in zip(paths, self._on_host(values), strict=True):
            np.save(path, array)
        return [f"--input={path}" for path in paths]

    def _input_files(
        self, folder: Path, args: tuple[Any, ...], are_optional: bool = False
    ) -> list[str]:
        try:
            values = self._inputs(args or self._model.examples, {})
        except Error:
            if args or not are_optional:
                raise
            return []
        return self._save_inputs(folder, values)

    def _run_by_command(self, values: Sequence[Any], **options: Any) -> list[Array]:
        with self._scratch() as folder:
            inputs = self._save_inputs(folder, values)
            self._command("hlo2ptx-run", *inputs, output_dir=folder, **options)
            return [
                np.load(folder / f"out{number}.npy").view(each.dtype)
                for number, each in enumerate(self._tables.results)
            ]


@functools.cache
def announce(device: str) -> None:
    print(f"hlo2ptx: running {device}", file=sys.stderr)


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        yield Path(name)


def remove_folder(folder: Path, owner: int) -> None:
    """A forked child has the parent's objects, but must leave it its files."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
