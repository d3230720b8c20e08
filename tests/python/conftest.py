"""The tests of the installed package. `.ci/wheel` builds it, and runs them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

os.environ["HLO2PTX_DEVICE"] = "sim"

# Reads the parameter x from standard input, and writes the result out0 to standard output.
APPLICATION = """
#include "model.h"
#include <stdio.h>

int main(int count, char **words)
{
    static float x[MODEL_X_BYTES / sizeof(float)], y[MODEL_OUT0_BYTES / sizeof(float)];
    hlo2ptx_options options = HLO2PTX_DEFAULT_OPTIONS;
    options.weights_file = count > 1 ? words[1] : NULL;
    hlo2ptx_instance *model;
    if (fread(x, sizeof x, 1, stdin) != 1 || model_load(&model, &options) != HLO2PTX_OK ||
        model_run_host(model, &(model_args){.x = x, .out0 = y}) != HLO2PTX_OK) {
        fprintf(stderr, "%s\\n", hlo2ptx_last_error());
        return 1;
    }
    hlo2ptx_unload(model);
    return fwrite(y, sizeof y, 1, stdout) != 1;
}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.fixture
def from_c():
    """Links model.o into a C program, by a shell's command, and returns its result for x."""

    def run(x, *words, build="cc app.c model.o $(python -m hlo2ptx --cflags --libs) -o app"):
        Path("app.c").write_text(APPLICATION)
        subprocess.run(build, shell=True, check=True)
        given = np.asarray(x, np.float32).tobytes()
        done = subprocess.run(["./app", *words], input=given, stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout, np.float32)

    return run
