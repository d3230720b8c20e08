"""Says where the package keeps the runtime, for building an application."""

import argparse

from hlo2ptx._commands import PREFIX

LIBRARIES = PREFIX / "lib"
ANSWERS = {
    "--cflags": ("the C compiler's flags", f"-I{PREFIX / 'include'}"),
    "--libs": ("the linker's flags", f"-L{LIBRARIES} -Wl,-rpath,{LIBRARIES} -lhlo2ptx-rt"),
    "--pkg-config-path": ("the folder for PKG_CONFIG_PATH", str(LIBRARIES / "pkgconfig")),
    "--prefix": ("the folder for CMAKE_PREFIX_PATH, which has bin, include and lib", str(PREFIX)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hlo2ptx", description=__doc__)
    for option, (meaning, answer) in ANSWERS.items():
        parser.add_argument(option, dest="said", action="append_const", const=answer, help=meaning)
    answers = parser.parse_args().said
    if not answers:
        parser.error("give one of the options")
    print(*answers)


if __name__ == "__main__":
    main()
