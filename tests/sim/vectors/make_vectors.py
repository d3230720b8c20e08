"""Makes sm_100a.tar.xz and sm_120a.tar.xz beside this file. No GPU is needed.

They hold PTX that Triton and CUTLASS make of the kernels here, with inputs and NumPy's answers, so
that the simulator is held to other people's reading of Blackwell's instructions. Inputs are small
integers and scales have two bits, so every answer is exact.

Needs nvcc, and `pip install triton==3.9.0 nvidia-cutlass==4.2.0.0 numpy ml_dtypes`.
"""

import functools
import json
import os
import re
import subprocess
import tarfile
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton_kernels
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

Array = NDArray[Any]
HERE = Path(__file__).parent
F8 = ml_dtypes.float8_e4m3fn
TRITON_TYPES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float8_e4m3fn": "fp8e4nv",
    "int8": "i8",
    "uint8": "u8",
    "int32": "i32",
}
random = np.random.default_rng(1)


def integers(rows: int, columns: int) -> Array:
    return random.integers(-2, 3, (rows, columns)).astype(np.float32)


def block_scaled(rows: int, depth: int, bits: int, block: int) -> tuple[Array, Array, Array]:
    """The stored elements, their scales, and the values that they stand for."""
    values = integers(rows, depth)
    scales = 2.0 ** random.integers(-2, 3, (rows, depth // block))
    if block == 16:
        scales *= random.choice([1, 1.5], scales.shape)
    nibbles = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8) & 15
    return (
        values.astype(F8) if bits == 8 else nibbles[:, ::2] | nibbles[:, 1::2] << 4,
        scales.astype(F8) if block == 16 else (np.log2(scales) + 127).astype(np.uint8),
        (values * scales.repeat(block, 1)).astype(np.float32),
    )


def write_case(folder: Path, ptx: str, inputs: list[Array], answer: Array, **launch: Any) -> None:
    """The kernel's buffers are the inputs and then the result."""
    folder.mkdir()
    (folder / "kernel.ptx").write_text(re.sub(r"[ \t]*//.*", "", ptx))
    arrays = [np.ascontiguousarray(x).view(np.uint8) for x in inputs] + [np.zeros_like(answer)]
    for index, array in enumerate(arrays):
        np.save(folder / f"{index}.npy", array)
    np.save(folder / "answer.npy", answer)
    launch["buffers"] = {str(index): f"{index}.npy" for index in range(len(arrays))}
    launch["expect"] = {str(len(inputs)): {"file": "answer.npy", "rtol": 0, "atol": 0}}
    (folder / "launch.json").write_text(json.dumps(launch))


def buffers(first: int, end: int) -> list[dict[str, Any]]:
    return [{"buffer": str(index)} for index in range(first, end)]


def by_triton(
    folder: Path, kernel: Any, inputs: list[Array], answer: Array, blocks: int = 1, **constants: Any
) -> None:
    types = ["*" + TRITON_TYPES[array.dtype.name] for array in [*inputs, answer]]
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(
        kernel, signature, constants, aligned
    )
    target = GPUTarget("cuda", int(folder.parent.name), 32)
    made = triton.compile(source, target, {"ptx_version": 88, "num_ctas": blocks})
    scratch = [{"null": 0}] * 2
    write_case(
        folder,
        made.asm["ptx"],
        inputs,
        answer,
        kernel=made.name,
        grid=[blocks, 1, 1],
        block=[128, 1, 1],
        shared=made.metadata.shared,
        params=buffers(0, len(types)) + scratch,
    )


@functools.cache
def by_cutlass(architecture: int) -> str:
    headers = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    command = ["nvcc", "-std=c++17", "--ptx", f"-arch=sm_{architecture}a", f"-I{headers}"]
    with tempfile.NamedTemporaryFile(suffix=".ptx") as made:
        subprocess.run([*command, HERE / "cutlass_kernels.cu", "-o", made.name], check=True)
        return Path(made.name).read_text()


def add_products(root: Path) -> None:
    for name, element, sums, rows, depth, step, turn_a, turn_b in [
        ("f16", np.float16, np.float32, 128, 256, 64, False, False),
        ("bf16_turned", ml_dtypes.bfloat16, np.float32, 128, 64, 32, True, True),
        ("rows_64", np.float16, np.float32, 64, 32, 16, False, False),
        ("f16_sums", np.float16, np.float16, 128, 32, 32, False, False),
        ("tf32", np.float32, np.float32, 128, 64, 32, False, True),
        ("f8_turned", F8, np.float32, 128, 128, 64, True, False),
        ("s8", np.int8, np.int32, 128, 128, 128, False, True),
    ]:
        a, b = integers(rows, depth), integers(depth, 32)
        inputs = [(a.T if turn_a else a).astype(element), (b.T if turn_b else b).astype(element)]
        sizes = {"M": rows, "N": 32, "K": depth, "STEP": step, "TURN_A": turn_a, "TURN_B": turn_b}
        by_triton(root / name, triton_kernels.product, inputs, (a @ b).astype(sums), 1, **sizes)
    for rows in 64, 128:
        q, k, v = integers(rows, 32), integers(128, 32), integers(128, 32)
        weights = np.maximum(q @ k.T, 0) * np.float32([0.5, 1]).repeat(64)
        inputs = [x.astype(np.float16) for x in (q, k, v)]
        by_triton(root / f"chain_{rows}", triton_kernels.chain, inputs, weights @ v, M=rows)
    a, b = integers(256, 32), integers(32, 64)
    by_triton(root / "pair", triton_kernels.pair, [x.astype(np.float16) for x in (a, b)], a @ b, 2)


def add_moves(root: Path) -> None:
    for store, load in ("cp", "16x256b"), ("16x64b", "32x32b"), ("32x32b", "16x128b"):
        a = np.arange(128 * 32, dtype=np.float32).reshape(128, 32)
        by_triton(root / f"{store}_to_{load}", triton_kernels.move, [a], a, STORE=store, LOAD=load)


def add_scaled(root: Path, columns: int) -> None:
    for name, bits, block in ("mxfp8", 8, 32), ("mxfp4", 4, 32), ("nvfp4", 4, 16):
        a, a_scales, x = block_scaled(128, 128, bits, block)
        b, b_scales, y = block_scaled(columns, 128, bits, block)
        by_triton(
            root / name,
            triton_kernels.scaled,
            [a, b, a_scales, b_scales],
            x @ y.T,
            N=columns,
            FORMAT="e4m3" if bits == 8 else "e2m1",
            BYTES=16 * bits,
            BLOCKS=128 // block,
        )


def tensor_map(buffer: int, rows: int, row_bytes: int, box_rows: int, swizzle: int) -> Any:
    """Of bytes, in boxes that are 128 wide."""
    plain = dict.fromkeys(["dtype", "interleave", "l2_promotion", "oob_fill"], 0)
    shape = {"dims": [row_bytes, rows], "strides": [row_bytes], "box": [128, box_rows]}
    rest = {"buffer": str(buffer), "swizzle": swizzle, "element_strides": [1, 1]}
    return {"tensor_map": plain | shape | rest}


def make_sm_100a(root: Path) -> None:
    add_products(root)
    add_moves(root)
    add_scaled(root, 128)
    (a, a_scales, x), (b, b_scales, y) = (block_scaled(rows, 128, 8, 32) for rows in (256, 128))
    write_case(
        root / "cutlass_pair",
        by_cutlass(100),
        [a, b, a_scales, b_scales],
        x @ y.T,
        kernel="scaled_pair",
        grid=[2, 1, 1],
        block=[128, 1, 1],
        shared=26 << 10,
        params=[tensor_map(0, 256, 128, 128, 3), tensor_map(1, 128, 128, 64, 3), *buffers(2, 5)],
    )
    a, b = integers(8, 128), integers(8, 64)
    write_case(
        root / "cutlass_tf32",
        by_cutlass(100),
        [b, a],
        a.T @ b,
        kernel="turned_tf32",
        grid=[1, 1, 1],
        block=[128, 1, 1],
        shared=26 << 10,
        params=[tensor_map(0, 8, 256, 8, 4), *buffers(1, 3)],
    )


def make_sm_120a(root: Path) -> None:
    add_scaled(root, 32)
    (a, a_scales, x), (b, b_scales, y) = (block_scaled(rows, 64, 4, 16) for rows in (16, 8))
    write_case(
        root / "cutlass_warp",
        by_cutlass(120),
        [a, b, a_scales, b_scales],
        x @ y.T,
        kernel="scaled_warp",
        grid=[1, 1, 1],
        block=[32, 1, 1],
        shared=0,
        params=buffers(0, 5),
    )


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    for architecture, make in (100, make_sm_100a), (120, make_sm_120a):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, str(architecture))
            root.mkdir()
            make(root)
            with tarfile.open(HERE / f"sm_{architecture}a.tar.xz", "w:xz") as archive:
                for case in sorted(root.iterdir()):
                    archive.add(case, case.name, filter=anonymous)


if __name__ == "__main__":
    main()
