"""Writes prefill.mlir and decode.mlir for SmolLM2-135M into the current folder. It needs only the
shapes of the weights, and downloads nothing."""

from pathlib import Path

import jax
import jax.numpy as jnp

LAYERS, WIDTH, HIDDEN, VOCABULARY = 30, 576, 1536, 49152
HEADS, KEY_HEADS, HEAD_SIZE, ROPE_BASE = 9, 3, 64, 100_000.0
LONGEST_PROMPT, CONTEXT = 32, 128
CACHE_SHAPE = (LAYERS, 2, KEY_HEADS, CONTEXT, HEAD_SIZE)  # keys, then values

# The published names, less "model." and ".weight", which the Makefile adds.
LAYER_SHAPES = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (HEADS * HEAD_SIZE, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD_SIZE),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}
SHAPES = {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,), "lm_head": (VOCABULARY, WIDTH)} | {
    f"layers.{layer}.{name}": shape
    for layer in range(LAYERS)
    for name, shape in LAYER_SHAPES.items()
}

Weights = dict[str, jax.Array]


def product(formula: str, x: jax.Array, y: jax.Array) -> jax.Array:
    """Products are taken in bf16, and all else in f32."""
    narrow = x.astype(jnp.bfloat16), y.astype(jnp.bfloat16)
    return jnp.einsum(formula, *narrow, preferred_element_type=jnp.float32)


def linear(weight: jax.Array, x: jax.Array) -> jax.Array:
    return product("ti,oi->to", x, weight)


def norm(weight: jax.Array, x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5) * weight


def rotate(x: jax.Array, positions: jax.Array) -> jax.Array:
    angles = positions[:, None, None] * ROPE_BASE ** -(jnp.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    cosine, sine = jnp.cos(angles), jnp.sin(angles)
    low, high = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([low * cosine - high * sine, high * cosine + low * sine], axis=-1)


def transform(
    weights: Weights, tokens: jax.Array, start: jax.Array | int, cache: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Runs the tokens that stand from position `start`, and adds them to the cache."""
    count = len(tokens)
    positions = start + jnp.arange(count)
    is_visible = jnp.arange(CONTEXT) <= positions[:, None]
    x = weights["embed_tokens"][tokens].astype(jnp.float32)
    for layer in range(LAYERS):
        own = {name: weights[f"layers.{layer}.{name}"] for name in LAYER_SHAPES}
        normal = norm(own["input_layernorm"], x)
        queries, keys, values = (
            linear(own[f"self_attn.{letter}_proj"], normal).reshape(count, -1, HEAD_SIZE)
            for letter in "qkv"
        )
        queries = rotate(queries, positions).reshape(count, KEY_HEADS, -1, HEAD_SIZE)
        new = jnp.stack([rotate(keys, positions), values]).swapaxes(1, 2).astype(cache.dtype)
        cache = jax.lax.dynamic_update_slice(cache, new[None], (layer, 0, 0, start, 0))
        scores = product("qhgd,hkd->hgqk", queries, cache[layer, 0]) / HEAD_SIZE**0.5
        odds = jax.nn.softmax(jnp.where(is_visible, scores, -1e30))
        mixed = product("hgqk,hkd->qhgd", odds, cache[layer, 1])
        x += linear(own["self_attn.o_proj"], mixed.reshape(count, -1))
        normal = norm(own["post_attention_layernorm"], x)
        gate = jax.nn.silu(linear(own["mlp.gate_proj"], normal))
        x += linear(own["mlp.down_proj"], gate * linear(own["mlp.up_proj"], normal))
    return x, cache


def likeliest(weights: Weights, x: jax.Array) -> jax.Array:
    return jnp.argmax(linear(weights["lm_head"], norm(weights["norm"], x[None])))


def prefill(weights: Weights, tokens: jax.Array, length: jax.Array) -> dict[str, jax.Array]:
    x, cache = transform(weights, tokens, 0, jnp.zeros(CACHE_SHAPE, jnp.bfloat16))
    return {"cache": cache, "token": likeliest(weights, x[length - 1])}


def decode(
    weights: Weights, token: jax.Array, position: jax.Array, cache: jax.Array
) -> dict[str, jax.Array]:
    x, cache = transform(weights, token[None], position, cache)
    return {"cache": cache, "token": likeliest(weights, x[0])}


def integers(*sizes: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(sizes, jnp.int32)


shapes = {name: jax.ShapeDtypeStruct(shape, jnp.bfloat16) for name, shape in SHAPES.items()}
cache_shape = jax.ShapeDtypeStruct(CACHE_SHAPE, jnp.bfloat16)
for path, lowered in {
    "prefill.mlir": jax.jit(prefill).lower(shapes, integers(LONGEST_PROMPT), integers()),
    "decode.mlir": jax.jit(decode).lower(shapes, integers(), integers(), cache_shape),
}.items():
    Path(path).write_text(lowered.as_text(debug_info=True))
