"""Runs the commands.

The compiler works in a process of its own. So nothing that befalls it can end the interpreter, and
its LLVM never meets those of jaxlib and PyTorch.
"""

import inspect
import linecache
import os
import re
import signal
import subprocess
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

PREFIX = Path(__file__).parent / "prefix"
"""An installation of hlo2ptx, with its bin, include and lib."""

Options = dict[str, Any]

# Where NVIDIA's wheels put ptxas and nvdisasm.
NVIDIA_TOOLS = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")


class Error(Exception):
    """A failure to compile or run. If a line of the model is to blame, these say which."""

    __module__ = "hlo2ptx"
    filename: str | None = None
    lineno: int | None = None

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if place := re.search(r"\(from ([^\n]*?):(\d+)\)", message):
            self.filename, self.lineno = place[1], int(place[2])

    def __str__(self) -> str:
        message = super().__str__()
        if self.filename is None or self.lineno is None:
            return message
        line = linecache.getline(self.filename, self.lineno).strip()
        return f'{message}\n  File "{self.filename}", line {self.lineno}\n    {line}'.rstrip()


def warn(message: str) -> None:
    """A warning at the user's own call, however deep in the package it arises."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def listed(value: Any) -> list[Any]:
    """An option's values, whether it was given none, one or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def pairs_of(option: Any) -> dict[str, Any]:
    """An option of pairs, whether it was given as a mapping or as "KEY=VALUE"."""
    if isinstance(option, Mapping):
        return dict(option)
    return {key: value for key, _, value in (each.rpartition("=") for each in listed(option))}


def spell_value(value: Any) -> str:
    """`(range(1, 65), 128)` is "1..64,128"."""
    if not isinstance(value, range):
        return ",".join(map(spell_value, value)) if isinstance(value, list | tuple) else str(value)
    if not value or value.step != 1:
        raise Error(f"a range of sizes must have a size in it, and a step of 1; {value} does not")
    return f"{value[0]}..{value[-1]}"


def words_of(options: Options) -> Iterator[str]:
    """Keywords as a command line. `shape={"x": (8, 128)}` is `--shape=x=8,128`."""
    for keyword, given in options.items():
        option = "--" + keyword.replace("_", "-")
        if isinstance(given, Mapping):
            given = [f"{key}={spell_value(each)}" for key, each in given.items()]
        for value in listed(given):
            if value is not False:
                yield option if value is True else f"{option}={value}"


def message_of(command: str, done: subprocess.CompletedProcess[str], folder: Path) -> str:
    if done.returncode < 0:
        return f"{command} was ended by a signal: {signal.strsignal(-done.returncode)}"
    found = re.search(r"^(.*?): error: (.*(?:\n {4}\S.*)*)\n?((?s:.*))", done.stderr, re.MULTILINE)
    if not found:
        return done.stderr.strip() or f"{command} failed with status {done.returncode}"
    place, message, excerpt = found.groups()

    # A place in a module that the user never saw is of no use to them.
    if place == command or place.startswith(str(folder)):
        return message
    return f"{place}: {message}\n{excerpt}".rstrip()


def run(command: str, words: Iterable[str | Path], options: Options, folder: Path) -> str:
    """Returns what the command prints. `folder` has the files that the package wrote for it."""
    done = subprocess.run(
        [command, *words_of(options), *words],
        executable=PREFIX / "bin" / "hlo2ptx",  # which is all the commands, and goes by its name
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:{NVIDIA_TOOLS}"},
    )
    for warning in re.findall(r"^.*?: warning: (.*)", done.stderr, re.MULTILINE):
        warn(warning)
    if done.returncode:
        raise Error(message_of(command, done, folder))
    return done.stdout
