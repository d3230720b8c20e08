from pathlib import Path

import numpy as np
import pytest

import hlo2ptx

torch = pytest.importorskip("torch")
nn = torch.nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)
        )
        self.layers[1].running_mean += 0.5

    def forward(self, x):
        return self.layers(x)


class Lookup(nn.Module):
    """It has a buffer with the name of an argument, a flag, and results in no order."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 4, dtype=torch.bfloat16)
        self.register_buffer("mask", torch.tensor([True, False, True]))

    def forward(self, ids, mask, negate):
        rows = self.table(ids)
        return {"rows": -rows if negate else rows, "both": (mask & self.mask, ids + 1)}


def test_a_module_goes_to_c_with_its_weights(from_c):
    model, x = Network().eval(), torch.randn(2, 2, 6, 6, requires_grad=True)
    wanted = model(x).detach()
    program = hlo2ptx.compile(model, x)
    torch.testing.assert_close(program(x), wanted)
    assert hlo2ptx.check(model, x)[0]["worst_error"] < 1e-5
    program.save("model")
    assert not Path("model.safetensors").exists()
    np.testing.assert_allclose(from_c(x.detach()), wanted.ravel(), atol=1e-5)

    hlo2ptx.compile(model, x, external_weights=True).save("model")
    np.testing.assert_allclose(from_c(x.detach(), "model.safetensors"), wanted.ravel(), atol=1e-5)


def test_structures_flags_and_types():
    model, args = Lookup(), (torch.tensor([8, 0, 3]), torch.tensor([False, True, True]), True)
    program = hlo2ptx.compile(model, *args)
    made, wanted = program(*args), model(*args)
    assert list(made) == ["rows", "both"] and torch.equal(made["rows"], wanted["rows"])
    assert [each.tolist() for each in made["both"]] == [[False, False, True], [9, 1, 4]]
    assert len(hlo2ptx.check(model, *args)) == 3
    with pytest.raises(hlo2ptx.Error, match="compiled for True, not False"):
        program(*args[:2], False)


def test_doubles_stay_doubles_and_a_module_needs_no_weights():
    model, x = nn.Linear(5, 2).double(), torch.randn(3, 5, dtype=torch.float64)
    torch.testing.assert_close(hlo2ptx.compile(model, x)(x), model(x), rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(hlo2ptx.compile(nn.Tanh(), x)(x), x.tanh())


class Centred(Network):
    def forward(self, x):
        return self.layers(x - x.sum(0) / x.size(0))


def test_a_batch_may_vary():
    model, shape = Centred().eval(), {"x": (range(1, 5), 2, 6, 6)}
    program = hlo2ptx.compile(model, torch.randn(1, 2, 6, 6), shape=shape, external_weights=True)
    for x in (torch.randn(1, 2, 6, 6), torch.randn(3, 2, 6, 6)):
        torch.testing.assert_close(program(x), model(x).detach())
    program.save("model")
    assert b"layers.4.weight" in Path("model.safetensors").read_bytes()


def test_training_mode_is_warned_of():
    with pytest.warns(UserWarning, match="training mode") as caught:
        hlo2ptx.compile(Network(), torch.randn(2, 2, 6, 6))
    assert __file__ in [each.filename for each in caught]


def test_a_bare_function_is_told_to_be_a_module():
    with pytest.raises(TypeError, match="forward of a torch.nn.Module"):
        hlo2ptx.compile(torch.relu, torch.ones(2))


class Counter(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.register_buffer("count", torch.tensor([start]))

    def forward(self, x):
        return x.mul_(2) + self.count.add_(1) % 1000


def test_hooks_are_part_of_the_module():
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    model.register_forward_pre_hook(lambda _, args: args[0] + 1)
    model.register_forward_hook(lambda _, args, result: result * 2)
    torch.testing.assert_close(hlo2ptx.compile(model, x)(x), model(x).detach())


def test_a_change_to_a_buffer_is_warned_of_and_check_makes_none():
    model, x = Counter(7), torch.ones(1)
    with pytest.warns(UserWarning, match="changes its buffer count"):
        hlo2ptx.check(model, x)
    assert (model.count.item(), x.item()) == (7, 1)


@pytest.mark.filterwarnings("ignore:the module changes")
def test_integers_keep_64_bits_if_they_need_them_or_jax_is_told_to():
    x = torch.zeros(1, dtype=torch.int64)
    assert hlo2ptx.compile(Counter(2**40), x)(x).item() == (2**40 + 1) % 1000
    with pytest.importorskip("jax").enable_x64():
        program = hlo2ptx.compile(Counter(0), x)
    assert program(x + 2**30).item() == 2**31 + 1


def test_tracing_leaves_nothing_in_a_module():
    class Caching(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(3.0, device=x.device)
            return x * self.table

    model, x = Caching(), torch.ones(3)
    assert hlo2ptx.compile(model, x)(x).tolist() == model(x).tolist() == [0, 1, 2]
