"""Downloads distilgpt2, and writes what generate.c needs into the current folder: prefill.mlir,
decode.mlir, vocabulary.bin, and a link model.safetensors to the weights as they were published."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
from huggingface_hub import hf_hub_download
from safetensors import safe_open

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
CONTEXT = 128
CACHE_SHAPE = (LAYERS, 2, HEADS, CONTEXT, HEAD_SIZE)  # keys, then values

Weights = dict[str, jax.Array]  # by the file's own names, so that hlo2ptx matches them


def norm(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return normal * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def transform(
    weights: Weights, tokens: jax.Array, start: jax.Array | int, cache: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Runs the tokens that stand from position `start`, and adds them to the cache."""
    positions = start + jnp.arange(tokens.shape[0])
    is_visible = jnp.arange(CONTEXT) <= positions[:, None]
    x = weights["transformer.wte.weight"][tokens] + weights["transformer.wpe.weight"][positions]
    for layer in range(LAYERS):
        name = f"transformer.h.{layer}"
        qkv = linear(weights, f"{name}.attn.c_attn", norm(weights, f"{name}.ln_1", x))
        qkv = qkv.reshape(-1, 3, HEADS, HEAD_SIZE).transpose(1, 2, 0, 3)
        cache = jax.lax.dynamic_update_slice(cache, qkv[None, 1:], (layer, 0, 0, start, 0))
        scores = jnp.einsum("hqd,hkd->hqk", qkv[0], cache[layer, 0]) / HEAD_SIZE**0.5
        odds = jax.nn.softmax(jnp.where(is_visible, scores, -1e30))
        mixed = jnp.einsum("hqk,hkd->qhd", odds, cache[layer, 1]).reshape(x.shape)
        x += linear(weights, f"{name}.attn.c_proj", mixed)
        hidden = linear(weights, f"{name}.mlp.c_fc", norm(weights, f"{name}.ln_2", x))
        x += linear(weights, f"{name}.mlp.c_proj", jax.nn.gelu(hidden))
    return x, cache


def likeliest(weights: Weights, x: jax.Array) -> jax.Array:
    return jnp.argmax(weights["transformer.wte.weight"] @ norm(weights, "transformer.ln_f", x))


def prefill(weights: Weights, tokens: jax.Array) -> dict[str, jax.Array]:
    x, cache = transform(weights, tokens, 0, jnp.zeros(CACHE_SHAPE))
    return {"cache": cache, "token": likeliest(weights, x[-1])}


def decode(
    weights: Weights, token: jax.Array, position: jax.Array, cache: jax.Array
) -> dict[str, jax.Array]:
    x, cache = transform(weights, token[None], position, cache)
    return {"cache": cache, "token": likeliest(weights, x[0])}


def write_vocabulary() -> None:
    """Each token in order, as a byte of length and its bytes. GPT-2 spells bytes as letters."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    byte_of = {chr(byte): byte for byte in plain} | {chr(256 + i): b for i, b in enumerate(others)}
    numbers = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_text("utf-8"))
    tokens = [bytes(map(byte_of.__getitem__, word)) for word in sorted(numbers, key=numbers.get)]
    Path("vocabulary.bin").write_bytes(b"".join(bytes([len(t)]) + t for t in tokens))


def integers(*sizes: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(sizes, jnp.int32)


link = Path("model.safetensors")
link.unlink(missing_ok=True)
link.symlink_to(hf_hub_download(MODEL, link.name))
with safe_open(link, "numpy") as file:
    shapes = {
        name: jax.ShapeDtypeStruct(file.get_slice(name).get_shape(), jnp.float32)
        for name in file.keys()
    }
cache_shape = jax.ShapeDtypeStruct(CACHE_SHAPE, jnp.float32)
any_length = jax.export.symbolic_shape("length", constraints=[f"length <= {CONTEXT}"])
for function, arrays in {
    prefill: [integers(*any_length)],
    decode: [integers(), integers(), cache_shape],
}.items():
    exported = jax.export.export(jax.jit(function), platforms=["cuda"])(shapes, *arrays)
    Path(f"{function.__name__}.mlir").write_text(exported.mlir_module())
write_vocabulary()
