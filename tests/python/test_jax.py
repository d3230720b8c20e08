import re
from pathlib import Path

import numpy as np
import pytest

import hlo2ptx

jax = pytest.importorskip("jax")
nn = pytest.importorskip("flax.linen")
jnp, export = jax.numpy, jax.export
jax.config.update("jax_num_cpu_devices", 2)

X = np.linspace(-1, 1, 4 * 16, dtype=np.float32).reshape(4, 16)


@pytest.fixture(scope="module")
def flax_model():
    model = nn.Sequential([nn.Dense(32), nn.LayerNorm(), nn.gelu, nn.Dense(3)])

    def f(params, x):
        return model.apply(params, x)

    return f, model.init(jax.random.key(0), X)


def line_of(error):
    return Path(error.filename).read_text().splitlines()[error.lineno - 1].strip()


def test_the_readme(flax_model, from_c):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    (lines,) = re.findall(r"```python\n(import hlo2ptx.*?)```", readme, re.DOTALL)
    f, params = flax_model
    names = {"f": f, "params": params, "x": X}
    exec(lines, names)
    np.testing.assert_allclose(names["y"], f(params, X), atol=1e-5)
    assert "*params_params_layers_0_kernel;" in Path("model.h").read_text()

    hlo2ptx.compile(lambda x: f(params, x), X).save("model")
    (build,) = re.findall(r"^cc app.c.*", readme, re.MULTILINE)
    np.testing.assert_allclose(from_c(X, build=build), f(params, X).ravel(), atol=1e-5)


def test_pytrees_keys_and_unused_arguments():
    def f(state, unused, key, scale):
        noise = jax.random.bits(key, (2,))
        return {"pair": (state["b"][0] * scale, None), "all": [noise, state["a"] + 1]}

    args = {"b": [X], "a": jnp.arange(3)}, X, jax.random.key(5), 2.0
    made, wanted = hlo2ptx.compile(f, *args)(*args), f(*args)
    assert jax.tree.structure(made) == jax.tree.structure(wanted)
    jax.tree.map(np.testing.assert_array_equal, made, wanted)
    with pytest.raises(hlo2ptx.Error, match="the program takes"):
        hlo2ptx.compile(f, *args)({"a": X}, *args[1:])


def test_weights_go_with_the_program(flax_model, from_c):
    f, params = flax_model
    wanted = f(params, X)
    program = hlo2ptx.compile(f, params, X, weight_parameters="params*")
    np.testing.assert_allclose(program(X), wanted, atol=1e-5)
    np.testing.assert_array_equal(program(params, X), program(X))
    with pytest.raises(hlo2ptx.Error, match="weights were fixed"):
        program(jax.tree.map(jnp.zeros_like, params), X)
    for _ in range(2):
        program.save("model")
    np.testing.assert_allclose(from_c(X, "model.safetensors"), wanted.ravel(), atol=1e-5)

    shapes = jax.eval_shape(lambda: params)
    embedded = hlo2ptx.compile(f, shapes, X, weights="model.safetensors")
    np.testing.assert_array_equal(embedded(X), program(X))
    Path("mine.safetensors").write_text("mine")
    with pytest.raises(hlo2ptx.Error, match="hlo2ptx did not write it"):
        program.save("mine")


def test_symbols_and_platforms():
    def f(x, y):
        return x.sum(1) + jax.lax.platform_dependent(cuda=lambda: 1, default=lambda: 2), y * 2

    b, n = export.symbolic_shape("b, n")
    specs = jax.ShapeDtypeStruct((b, n), "f4"), jax.ShapeDtypeStruct((b * b + n // 5,), "f4")
    exported = export.export(jax.jit(f), platforms=["cpu", "cuda"])(*specs)
    y = np.ones(19, np.float32)
    for program in (
        hlo2ptx.compile(exported, X, y),
        hlo2ptx.compile(exported, shape={"b": 4, "n": 16}),
        hlo2ptx.compile(f, *specs, shape={"x": (4, 16), "y": 19}),
    ):
        np.testing.assert_allclose(program(X, y)[0], X.sum(1) + 1, atol=1e-5)
    with pytest.raises(hlo2ptx.Error, match="x has the symbolic shape"):
        hlo2ptx.compile(exported)


def test_a_range_makes_a_size_vary(flax_model):
    model, params = flax_model

    def f(params, x, mask):
        return model(params, x) * mask["rows"][:, None], x.mean(0), jax.numpy.tile(x, (2, 1))

    def args(rows):
        return np.resize(X, (rows, 16)), {"rows": np.arange(rows) % 2}

    shape = {"x": (range(1, 10), 16), "mask.rows": "1..9"}
    program = hlo2ptx.compile(f, params, *args(4), shape=shape, weight_parameters="params*")
    for rows in (1, 9, 5):
        for made, wanted in zip(program(*args(rows)), f(params, *args(rows)), strict=True):
            np.testing.assert_allclose(made, wanted, atol=1e-5, strict=True)
    with pytest.raises(hlo2ptx.Error, match="x_size0 is 10, and must be from 1 to 9"):
        program(*args(10))
    with pytest.raises(hlo2ptx.Error, match=r"is s32\[2\], but was given int64\[3\]"):
        program(args(2)[0], args(3)[1])
    assert "f32[9,32]" in repr(program.explain())
    assert len(hlo2ptx.check(f, params, *args(3), shape=shape)) == 3


def test_a_symbol_takes_a_range_and_the_examples_give_the_rest():
    b, n = export.symbolic_shape("b, n")
    specs = jax.ShapeDtypeStruct((b, n), "f4"), jax.ShapeDtypeStruct((2 * b + n,), "f4")
    exported = export.export(jax.jit(lambda x, y: x.sum(1) + y.sum()), platforms=["cuda"])(*specs)
    program = hlo2ptx.compile(exported, X, np.ones(24, "f4"), shape={"b": range(2, 9)})
    np.testing.assert_allclose(program(X[:3], np.ones(22, "f4")), X[:3].sum(1) + 22, atol=1e-5)


def compile_for_range(f, sizes, *shapes, dtype="f4"):
    scope = export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(export.symbolic_shape(s, scope=scope), dtype) for s in shapes]
    return hlo2ptx.compile(f, *specs, shape={"n": sizes})


def test_what_only_looks_like_a_softmax_is_masked():
    def f(x):
        x += jnp.log(x.shape[0] - jnp.arange(x.shape[0]))[:, None]  # NaN in the padding
        odds = jnp.exp(x - x.max(1, keepdims=True))
        across = jnp.exp(x - x.max(1)), jnp.exp(x.T - x.max(1)), odds / odds.sum(1)
        return [each.sum(1) for each in across]

    program, x = compile_for_range(f, "1..9..9", "n, n"), X[:, :4]
    np.testing.assert_allclose(program(x), f(x), rtol=1e-5)


def test_attention_with_no_mask_is_fused_at_any_length():
    f = jax.nn.dot_product_attention
    program = compile_for_range(f, "1..512..512", *["2, n, 2, 64"] * 3, dtype=jnp.bfloat16)
    assert "attention_" in repr(program.explain())
    x = np.resize(X.ravel()[:61], (2, 37, 2, 64)).astype(jnp.bfloat16)
    np.testing.assert_allclose(np.float32(program(x, x, x)), np.float32(f(x, x, x)), atol=2e-2)


def test_long_reductions_skip_only_the_padding():
    def f(x):
        return x.sum(1), x.argmin(1), x / jnp.abs(x).sum(1, keepdims=True)

    program = compile_for_range(f, "1..40003..40003", "3, n")
    for length in (1, 1025, 40003):
        x = np.random.default_rng(length).integers(-999, 999, (3, length)).astype("f4")
        for made, wanted in zip(program(x), f(x), strict=True):
            np.testing.assert_allclose(made, wanted, rtol=1e-5)


def test_top_p_needs_only_the_lines_of_the_run(tmp_path):
    def f(logits):
        ordered = -jnp.sort(-logits)
        kept = jnp.sum(jnp.cumsum(jax.nn.softmax(ordered), 1) < 0.9, 1, keepdims=True)
        return jnp.take_along_axis(ordered, kept, 1)

    spec = jax.ShapeDtypeStruct(export.symbolic_shape("n, 16384"), "f4")
    program = hlo2ptx.compile(f, spec, shape={"n": "1..3..3"}, arch="sm_90a", dump=tmp_path)
    marked = next(tmp_path.glob("*.needed.hlo")).read_text()
    sorts = [line for line in marked.splitlines() if " argsort(" in line]
    assert "mark=shortcut" in marked
    assert all("needed=" in line for line in sorts)
    ranks = np.arange(16384) * 6007 % 16384
    for steps in ([2**-4], [2**-8, 2**-9], [2**-8, 2**-4, 2**-2]):
        step = np.float32(steps)[:, None]
        np.testing.assert_array_equal(
            program(np.float32(-ranks * step)), -np.floor(np.log(10) / step) * step
        )


def test_a_sort_that_is_gathered_whole_has_no_shortcut(tmp_path):
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("n, 16384"), "f4")
    hlo2ptx.compile(lambda x: jnp.sort(x)[:, ::-1], spec, shape={"n": "1..3..3"}, dump=tmp_path)
    assert "mark=shortcut" not in next(tmp_path.glob("*.needed.hlo")).read_text()


def test_several_ranks():
    mesh = jax.sharding.Mesh(jax.devices(), ("rows",))
    P = jax.sharding.PartitionSpec
    f = jax.shard_map(
        lambda x: jax.lax.psum(x, "rows"), mesh=mesh, in_specs=P("rows"), out_specs=P()
    )
    np.testing.assert_allclose(hlo2ptx.compile(f, X)(X), X[:2] + X[2:], atol=1e-6)


def test_an_error_has_the_users_line():
    def f(x):
        return jax.ffi.ffi_call("unheard_of", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    trusted = [export.DisabledSafetyCheck.custom_call("unheard_of")]
    exported = export.export(jax.jit(f), platforms=["cuda"], disabled_checks=trusted)(X)
    with pytest.raises(hlo2ptx.Error, match="unheard_of") as caught:
        hlo2ptx.compile(exported)
    assert line_of(caught.value).startswith("return jax.ffi.ffi_call")
    assert str(caught.value).endswith(line_of(caught.value))


def test_a_callback_is_refused_dropped_or_a_trap():
    def noisy(x):
        jax.debug.print("{}", x.sum())
        return 2 * x

    with pytest.raises(hlo2ptx.Error, match="needs Python") as caught:
        hlo2ptx.compile(noisy, X)
    assert line_of(caught.value).startswith("jax.debug.print")
    np.testing.assert_array_equal(hlo2ptx.compile(noisy, X, drop_callbacks=True)(X), 2 * X)
    with pytest.raises(hlo2ptx.Error, match="ordered=True"):
        hlo2ptx.compile(lambda x: jax.debug.print("{}", x, ordered=True), X)

    def guarded(x):
        return jax.lax.cond(x.max() > 1, lambda: jax.pure_callback(print, x, x), lambda: -x)

    program = hlo2ptx.compile(guarded, X)
    np.testing.assert_array_equal(program(X), -X)
    with pytest.raises(hlo2ptx.Error, match="reached the Python callback at .*test_jax.py"):
        program(2 * X)


def test_tuning_needs_no_weights():
    def f(w, x):
        return x + w

    program = hlo2ptx.compile(f, jax.ShapeDtypeStruct(X.shape, X.dtype), X, weight_parameters="w")
    assert len(program.tune(seconds=1)) == 1


def test_an_overflow_inside_flax_is_blamed_on_the_users_line():
    dense = nn.Dense(4, dtype=jnp.float16, kernel_init=nn.initializers.constant(3e4))
    params = dense.init(jax.random.key(0), X)

    def f(params, x):
        hidden = dense.apply(params, x)
        return jax.nn.softmax(hidden)

    with pytest.raises(hlo2ptx.CheckError, match="dot_general .* an infinity in f16") as caught:
        hlo2ptx.check(f, params, X)
    assert line_of(caught.value) == "hidden = dense.apply(params, x)"


def test_the_first_operation_to_depart_is_named():
    def f(x):
        y = jnp.tanh(x)
        z = jax.lax.platform_dependent(y, cuda=jnp.sin, default=jnp.cos)
        return z * 2

    with pytest.raises(hlo2ptx.CheckError, match="first operation to depart") as caught:
        hlo2ptx.check(f, X)
    assert line_of(caught.value).startswith("z = jax.lax.platform_dependent")


def test_check_leaves_donated_arguments_alone():
    x = jnp.asarray(X)
    assert hlo2ptx.check(jax.jit(jnp.exp, donate_argnums=0), x)[0]["wrong"] == 0
    assert not x.is_deleted()


def test_a_static_argument_is_fixed():
    f = jax.jit(lambda n, x: x[:n], static_argnums=0)
    program = hlo2ptx.compile(f, 2, X)
    assert program(2, X).shape == program(X).shape == (2, 16)
    with pytest.raises(hlo2ptx.Error, match="compiled for 2, not 3"):
        program(3, X)


def test_the_tolerance_follows_the_types_inside():
    def f(x):
        y = jax.lax.platform_dependent(x, cuda=lambda x: x * 1.03, default=lambda x: x)
        return y.astype(inner).astype(x.dtype)

    inner = jnp.bfloat16
    hlo2ptx.check(lambda x: f(x), X)
    inner = jnp.float32
    with pytest.raises(hlo2ptx.CheckError, match="differs in"):
        hlo2ptx.check(lambda x: f(x), X)


def test_weights_that_were_changed_in_place_are_refused():
    w = X.copy()
    program = hlo2ptx.compile(lambda w, x: w * x, w, X, weight_parameters="w")
    np.testing.assert_array_equal(program(w, X), X * X)
    w += 1
    with pytest.raises(hlo2ptx.Error, match="weights were fixed"):
        program(w, X)


def test_an_overflow_of_weights_in_the_load_is_named():
    def f(w, x):
        return w.astype(jnp.float16) * x

    with pytest.raises(hlo2ptx.CheckError, match="makes an infinity in f16") as caught:
        hlo2ptx.check(f, X * 1e6, X.astype(np.float16), weight_parameters="w")
    assert line_of(caught.value) == "return w.astype(jnp.float16) * x"
