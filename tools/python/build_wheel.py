"""The hook by which Hatchling builds hlo2ptx with autotools, and puts it in the wheel.

CC, CFLAGS and LDFLAGS reach `configure`, and MAKEFLAGS reaches `make`.
"""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# What the installed files take for their prefix. They find the real one from their own place.
PREFIX = "/hlo2ptx-prefix"


def install(source: Path, work: Path) -> Path:
    """Builds in `work`, and returns the prefix that it installed to there."""
    if not (source / "configure").exists():
        subprocess.run(["autoreconf", "--install", source], check=True)
    environment = {"CFLAGS": "-O2", "MAKEFLAGS": f"-j{len(os.sched_getaffinity(0))}", **os.environ}
    for command in (
        [str(source / "configure"), f"--prefix={PREFIX}", "--disable-static-llvm"],
        ["make"],  # by itself, since it starts a second make that would race the next target's
        ["make", "hlo2ptx-combined"],
        ["make", "install-strip", f"DESTDIR={work / 'stage'}"],
    ):
        subprocess.run(command, cwd=work, env=environment, check=True)
    return work / "stage" / PREFIX.lstrip("/")


def make_movable(prefix: Path) -> None:
    """A wheel has no links, so the runtime stands under the linker's name and the loader's."""
    libraries = prefix / "lib"
    originals = {link.resolve() for link in libraries.iterdir() if link.is_symlink()}
    for link in [each for each in libraries.iterdir() if each.is_symlink()]:
        original = link.resolve()
        link.unlink()
        shutil.copy(original, link)
    for unused in originals.union(libraries.glob("*.la")):
        unused.unlink()
    description = libraries / "pkgconfig" / "hlo2ptx-rt.pc"
    description.write_text(description.read_text().replace(PREFIX, "${pcfiledir}/../.."))


class AutotoolsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory(prefix="hlo2ptx-wheel-")
        work, source = Path(self.work.name), Path(self.root)
        prefix = install(source, work)
        make_movable(prefix)
        build_data["force_include"][str(prefix)] = "hlo2ptx/prefix"

        # One program, with LLVM inside, stands for the three commands.
        for command in list((prefix / "bin").iterdir()):
            command.unlink()
            launcher = shutil.copy(source / "tools/python/launch", work / f"{command.name}.launch")
            build_data["shared_scripts"][str(launcher)] = command.name
        shutil.copy(work / "hlo2ptx-combined", prefix / "bin" / "hlo2ptx")

        # It has no extension module, so one wheel serves every Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
