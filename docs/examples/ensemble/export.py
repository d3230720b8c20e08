"""Writes advance.hlo: an ensemble of predator-prey systems, each solved with its own step sizes."""

from pathlib import Path

import jax
import jax.numpy as jnp

SYSTEMS, TOLERANCE, MOST_STEPS = 1024, 1e-5, 500

State = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


def slope(y: jax.Array, rate: jax.Array) -> jax.Array:
    prey, predators = y
    return jnp.stack([rate * prey * (1 - predators), predators * (prey - 1)])


def solve(y: jax.Array, rate: jax.Array, span: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Bogacki and Shampine's method. Gives the state, and the time that it did not get through."""

    def goes_on(state: State) -> jax.Array:
        _, left, _, steps = state
        return (left > 0) & (steps < MOST_STEPS)

    def step(state: State) -> State:
        y, left, h, steps = state
        h = jnp.minimum(h, left)
        k1 = slope(y, rate)
        k2 = slope(y + h / 2 * k1, rate)
        k3 = slope(y + h * 3 / 4 * k2, rate)
        proposed = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        error = h / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposed, rate))
        excess = jnp.abs(error / y).max() / TOLERANCE
        is_kept = excess <= 1
        growth = jnp.clip(0.9 / jnp.cbrt(excess), 0.2, 5)
        return jnp.where(is_kept, proposed, y), left - is_kept * h, growth * h, steps + 1

    y, left, _, _ = jax.lax.while_loop(goes_on, step, (y, span, jnp.float32(0.05), jnp.int32(0)))
    return y, left


def give_up() -> None:
    raise RuntimeError("the solver has run out of steps")


def advance(state: jax.Array, rates: jax.Array, span: jax.Array) -> jax.Array:
    state, left = jax.vmap(solve, (0, 0, None))(state, rates, span)
    jax.lax.cond(jnp.all(left <= 0), lambda: None, lambda: jax.debug.callback(give_up))
    return state


jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
shapes = (jax.ShapeDtypeStruct(s, jnp.float32) for s in [(SYSTEMS, 2), (SYSTEMS,), ()])
lowered = jax.jit(advance, donate_argnames="state").lower(*shapes)
Path("advance.hlo").write_text(lowered.as_text("hlo", debug_info=True))
