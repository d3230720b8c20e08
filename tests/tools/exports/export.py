"""Writes the modules in this folder, so that the tests read what JAX really prints."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file


def array(*sizes):
    return jax.ShapeDtypeStruct(sizes, jnp.float32)


def write(name, function, *arguments, **options):
    lowered = jax.jit(function, **options).lower(*arguments)
    folder = Path(__file__).parent
    (folder / f"{name}.hlo").write_text(lowered.as_text("hlo", debug_info=True))
    (folder / f"{name}.mlir").write_text(lowered.as_text(debug_info=True))


# JAX drops params['a_spare'], which sorts first and has the shape of both weights.
def layers(params, x):
    return params["layers"][1]["w"] * (params["layers"][0]["w"] + x)


def bias(params, x):
    return x - params["layers"][0]["w"]


# JAX pairs cache['k'] with the first result of its shape, which is the logits.
def step(cache, x):
    return x + cache["v"], {"k": cache["k"] + x, "v": cache["v"] * x}


def calls(x):
    shapes = (array(2, 3), array(3))
    call = jax.ffi.ffi_call("mine", shapes, input_layouts=[(1, 0)], output_layouts=[(1, 0), None])
    same, row = call(x + 1, scale=np.float32(0.25), top=np.float32("inf"), count=3, label='a, "b"')
    return same * 2 + row


# The loop's result is not used, and the calls have none.
def effects(x):
    def tell(value):
        jax.ffi.ffi_call("mine", (), has_side_effect=True)(value)
        return value + 1

    jax.lax.fori_loop(0, 3, lambda _, value: tell(value), x)
    return jax.lax.cond(x > 0, lambda: tell(10 * x), lambda: x)


def sized(x, y):
    return {"joined": jnp.concatenate([x, y], 1)[:, ::2], "mean": x.mean(1)}


jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
params = {"a_spare": array(4), "layers": [{"w": array(4)}, {"w": array(4)}]}
write("layers", layers, params, array(4))
write("bias", bias, params, array(4))
write("step", step, {"k": array(4), "v": array(4)}, array(4), donate_argnums=0)
write("calls", calls, array(2, 3))
write("effects", effects, array())
b, n, m = jax.export.symbolic_shape("b, n, m", constraints=["n >= m"])
exported = jax.export.export(jax.jit(sized), platforms=["cuda"])(array(b, n), array(b, m))
(Path(__file__).parent / "sized.mlir").write_text(exported.mlir_module())
values = np.float32([1, 2, 3, 4])
tensors = {"a_spare": -values, "layers.0.w": values, "layers/1/w": 10 * values}
save_file(tensors, Path(__file__).parent / "layers.safetensors")
