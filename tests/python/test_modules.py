"""Modules' files, arrays and the installation. None of this needs a framework."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import hlo2ptx
from hlo2ptx._frameworks import DLTensor


def module(body):
    Path("m.hlo").write_text(f"HloModule m\nENTRY e {{\n{body}\n}}\n")
    return "m.hlo"


def doubling(shape):
    return module(f'x = {shape} parameter(0), metadata={{op_name="x"}}\nROOT y = add(x, x)')


def test_no_framework_is_imported_and_the_device_is_named(monkeypatch):
    monkeypatch.delenv("HLO2PTX_DEVICE")
    script = f"""import sys, hlo2ptx
print(hlo2ptx.compile({doubling("f32[]")!r})(1.5), {{"jax", "torch"}} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "3.0 set()\n"
    assert done.stderr.startswith("hlo2ptx: running sm_") and " code on the " in done.stderr


def test_nothing_needs_llvm_and_the_commands_are_there():
    binaries = [*hlo2ptx.PREFIX.glob("bin/*"), *hlo2ptx.PREFIX.glob("lib/*.so*")]
    needed = subprocess.check_output(["ldd", *binaries], text=True)
    assert len(binaries) > 2 and "libc.so" in needed
    assert not any(name in needed for name in ("LLVM", "jansson", "stdc++", "not found"))
    for command in ("hlo2ptx", "hlo2ptx-opt", "hlo2ptx-run"):
        said = subprocess.check_output([command, "--version"], text=True)
        assert said == f"{command} {hlo2ptx.__version__}\n"


BUILDS = {
    "pkg-config": "export PKG_CONFIG_PATH=$(python -m hlo2ptx --pkg-config-path); "
    "cc app.c model.o $(pkg-config --cflags --libs hlo2ptx-rt) -o app",
    "cmake": "rm model.?; cmake -B b -DCMAKE_PREFIX_PATH=$(python -m hlo2ptx --prefix) && "
    "cmake --build b && cp b/app .",
}


@pytest.mark.parametrize("build", BUILDS)
def test_an_application_links_from_the_wheel_alone(build, from_c):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(hlo2ptx REQUIRED)\n"
        "add_executable(app app.c)\nhlo2ptx_add_module(app model MODULES m.hlo)\n"
    )
    hlo2ptx.compile(doubling("f32[2]")).save("model")
    assert from_c([1, -3], build=BUILDS[build]).tolist() == [2, -6]


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("bf16", ml_dtypes.bfloat16),
        ("f8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("f4e2m1fn", ml_dtypes.float4_e2m1fn),
        ("s4", ml_dtypes.int4),
        ("s2", ml_dtypes.int2),
        ("pred", np.bool_),
        ("c64", np.complex64),
    ],
)
def test_every_type_and_layout_keeps_its_values(element, dtype):
    path = module(
        f"x = {element}[3,5,1]{{0,2,1}} parameter(0)\n"
        f"ROOT y = {element}[3,5,1]{{1,2,0}} reverse(x), dimensions={{1}}"
    )
    x = (np.arange(15).reshape(3, 5, 1) % 4 - 2).astype(dtype)
    y = hlo2ptx.compile(path, keep_layouts=True)(x)
    assert y.dtype == dtype and y.tolist() == x[:, ::-1].tolist()


def test_an_input_is_converted_only_by_value():
    floats = hlo2ptx.compile(doubling("f16[2]"))
    assert floats([1, 2]).tolist() == [2, 4] and floats(np.array([0.5, np.inf]))[1] == np.inf
    integers = hlo2ptx.compile(doubling("u8[2]"))
    for program, x, words in [
        (floats, [1e6, 0.0], r"x is f16\[2\], which cannot hold 1000000"),
        (floats, [1.0], r"x is f16\[2\], but was given float64\[1\]"),
        (floats, ["a", "b"], "but was given"),
        (integers, [1.0, 2.0], "but was given float64"),
        (integers, np.int8([1, -1]), "cannot hold -1"),
        (integers, [256, 0], "cannot hold 256"),
    ]:
        with pytest.raises(hlo2ptx.Error, match=words):
            program(x)
    with pytest.raises(hlo2ptx.Error, match="takes 1 arrays, not 2"):
        floats(1, 2)


def test_errors_are_exceptions():
    with pytest.raises(hlo2ptx.Error, match=r"m.hlo:3:\d+: (?s:.*)ROOT y = frobnicate"):
        hlo2ptx.compile(module("ROOT y = frobnicate()"))
    with pytest.raises(hlo2ptx.Error, match="unknown option --speed"):
        hlo2ptx.compile(doubling("f32[]"), speed=11)
    with pytest.raises(hlo2ptx.Error, match="cannot read"):
        hlo2ptx.compile("absent.mlir")
    with pytest.raises(TypeError, match="not int"):
        hlo2ptx.compile(3)
    Path("model.h").write_text("mine")
    with pytest.raises(hlo2ptx.Error, match="cannot write model.h"):
        hlo2ptx.compile(doubling("f32[]")).save("model")


def test_a_module_may_be_bytes_and_the_reports_are_options(capsys):
    contents = Path(doubling("f32[]")).read_bytes()
    assert hlo2ptx.compile(contents, explain=True, report="report.json")(2) == 4
    assert "by add" in capsys.readouterr().out and "bytes_moved" in Path("report.json").read_text()


def test_a_file_is_checked_against_the_evaluator():
    assert hlo2ptx.check(doubling("f32[2]"), [1.0, 2.0])[0]["worst_error"] == 0
    with pytest.raises(hlo2ptx.CheckError, match="add makes an infinity in f16"):
        hlo2ptx.check(doubling("f16[]"), 6e4)


def test_figures_are_data_that_print_and_draw(monkeypatch):
    program = hlo2ptx.compile(doubling("f32[4096]"))
    x = np.ones(4096, np.float32)
    explained = program.explain()
    assert [row["bytes_moved"] for row in explained] == [2 * x.nbytes]
    assert "f32[4096] by add" in repr(explained) and "linear-gradient" in explained._repr_html_()
    with pytest.raises(hlo2ptx.Error, match="needs a GPU"):
        program.benchmark(x)
    monkeypatch.setenv("HLO2PTX_REHEARSAL", "1")  # which lets the simulator be timed
    timed = program.benchmark(x, runs=2)
    assert timed[0]["seconds"] is not None and "seconds_per_run" in timed.summary


def test_prediction_and_tuning():
    program = hlo2ptx.compile(doubling("f32[4096]"), arch="sm_90a")
    predicted = program.predict()
    assert 0 < predicted[0]["predicted_seconds"] < 1e-4 and predicted[0]["bound"]
    tuned = program.tune("tuning.json")
    assert tuned.summary["predicted_for"] == predicted.summary["predicted_for"]
    assert [row["name"] for row in tuned] == [row["name"] for row in predicted]
    assert 0 < tuned[0]["tuned_us"] <= tuned[0]["default_us"] == tuned.summary["default_us"]
    assert os.path.exists("tuning.json") and program(np.ones(4096, np.float32)).sum() == 8192


make_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class SimulatedArray:
    """An array in the simulator's device memory, which offers DLPack and no way to the host."""

    NAME = ctypes.create_string_buffer(b"dltensor")
    device = None

    def __init__(self, instance, values, dtype=np.float32):
        self.instance, host = instance, np.array(values, dtype)
        self.shape, self.dtype = host.shape, host.dtype
        self.memory = instance.uploaded(host.ctypes.data, host.nbytes)
        sizes = (ctypes.c_int64 * host.ndim)(*host.shape)
        self.tensor = DLTensor(self.memory.__enter__(), 2, 0, host.ndim, 2, 32, 1, sizes)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return make_capsule(ctypes.addressof(self.tensor), ctypes.addressof(self.NAME), None)

    def __array_namespace__(self):
        def empty(shape, dtype, device):
            return SimulatedArray(self.instance, np.zeros(shape), dtype)

        return SimpleNamespace(empty=empty, float32=np.float32)

    def fetch(self):
        host = np.empty(self.shape, self.dtype)
        addresses = map(ctypes.c_void_p, (host.ctypes.data, self.tensor.data))
        copy = hlo2ptx._runtime.library().hlo2ptx_copy_to_host
        assert copy(self.instance._handle, *addresses, ctypes.c_size_t(host.nbytes)) == 0
        return host.tolist()


def test_arrays_on_the_device_stay_there():
    path = module("a = f32[3] parameter(0)  b = f32[3] parameter(1)  ROOT c = subtract(a, b)")
    program = hlo2ptx.compile(path)
    a = SimulatedArray(program._instance(0), [10, 20, 30])
    c = program(a, [1, 2, 3])
    assert isinstance(c, SimulatedArray) and program(a, c).fetch() == [1, 2, 3]


def test_the_application_serves_a_custom_call():
    Path("fill.c").write_text("""#include <hlo2ptx/runtime.h>
hlo2ptx_status fill_in(const hlo2ptx_call *call)
{
    return hlo2ptx_copy_to_device(call->instance, call->buffers[0], &(float){7}, 4);
}""")
    path = module('ROOT y = f32[] custom-call(), custom_call_target="fill"')
    program = hlo2ptx.compile(path, custom_call={"fill": "fill_in"})
    with pytest.raises(hlo2ptx.Error, match="fill_in is not in this process"):
        program()
    build = "cc -shared -fPIC fill.c $(python -m hlo2ptx --cflags --libs) -o fill.so"
    subprocess.run(build, shell=True, check=True)
    ctypes.CDLL("./fill.so", ctypes.RTLD_GLOBAL)
    assert program() == 7


def test_a_file_that_has_changed_is_not_saved_as_the_program():
    program = hlo2ptx.compile(doubling("f32[]"))
    module("ROOT y = f32[] negate(f32[] parameter(0))")
    assert program(3) == 6
    with pytest.raises(hlo2ptx.Error, match="m.hlo has changed"):
        program.save("model")


def test_code_for_a_newer_gpu_is_simulated_and_parameters_are_listed(capsys):
    assert hlo2ptx.compile(doubling("f32[]"), arch="sm_100a", list_parameters=True)(3) == 6
    assert capsys.readouterr().out.startswith("parameter  x")
