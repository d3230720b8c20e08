"""Writes model.hlo: a two-layer perceptron whose hidden units are spread over four GPUs."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

RANKS, BATCH, FEATURES, HIDDEN = 4, 8, 64, 256


def layer(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(jnp.dot(x, up, precision="highest"))
    return jax.lax.psum(jnp.dot(hidden, down, precision="highest"), "model")


# The export needs no GPU: it takes a mesh of CPU devices.
jax.config.update("jax_num_cpu_devices", RANKS)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
mesh = jax.sharding.Mesh(jax.devices("cpu"), ("model",))
specs = (P(), P(None, "model"), P("model", None))
shapes = [(BATCH, FEATURES), (FEATURES, HIDDEN), (HIDDEN, FEATURES)]
arguments = (
    jax.ShapeDtypeStruct(shape, jnp.float32, sharding=jax.NamedSharding(mesh, spec))
    for shape, spec in zip(shapes, specs, strict=True)
)
lowered = jax.jit(jax.shard_map(layer, mesh=mesh, in_specs=specs, out_specs=P())).lower(*arguments)
Path("model.hlo").write_text(lowered.as_text("hlo", debug_info=True))
