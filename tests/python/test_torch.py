"""lodc inside PyTorch. Skipped where that is not installed."""

import copy

import lodc
import pytest
from lodc import layers, ops

torch = pytest.importorskip("torch")
from lodc.torch import Module  # noqa: E402

OFFSETS = torch.tensor([0, 3, 3, 5])


def jagged(values):
    return torch.nested.nested_tensor_from_jagged(values, OFFSETS)


def module_of(layer, dtype=lodc.f32):
    program = lodc.Program()
    return Module(program, layer(program.data("x", dtype, [3], lod_level=1)))


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(4, 3, dtype=torch.float64)
        self.gru = module_of(lambda x: layers.bidirectional_gru(x, 2), lodc.f64)
        self.head = torch.nn.Linear(4, 2, dtype=torch.float64)

    def forward(self, words):
        return self.head(self.gru(self.embedding(words))).values()


def test_gradcheck_of_a_model_around_a_bigru():
    torch.manual_seed(0)
    model, words = Tagger(), jagged(torch.tensor([0, 1, 3, 3, 2]))
    names, parameters = zip(*model.named_parameters())
    assert len(names) == 9
    assert torch.autograd.gradcheck(
        lambda *values: torch.func.functional_call(model, dict(zip(names, values)), words), parameters
    )


def test_jagged_tensors_are_fed_without_a_copy():
    values = torch.arange(15.0).reshape(5, 3)
    assert lodc._data.dense(lodc._data.plain(jagged(values)).values).ctypes.data == values.data_ptr()
    double = module_of(lambda x: x * 2)
    x = jagged(values)
    assert torch.equal((double(x) + x).values(), values * 3)
    gaps = torch.nested.nested_tensor_from_jagged(values, OFFSETS, torch.tensor([1, 0, 2]))
    assert torch.equal(double(gaps).values(), values[[0, 3, 4]] * 2)
    assert torch.equal(double(lodc.Ragged(values.bfloat16(), OFFSETS)).to_torch().values(), values * 2)


def test_dropout_has_one_mask_for_both_passes():
    drop = module_of(lambda x: layers.dropout(x, 0.5))
    x = torch.ones(5, 3, requires_grad=True)
    first, second = drop(jagged(x)).values(), drop(jagged(x)).values()
    first.sum().backward()
    assert torch.equal(x.grad, first)
    assert not torch.equal(first, second)
    assert torch.equal(drop.eval()(jagged(x)).values(), x)


def test_statistics_are_buffers_that_move_once_a_step():
    norm = module_of(lambda x: layers.batch_norm(x, name="norm", momentum=0.5))
    norm(jagged(torch.ones(5, 3))).values().sum().backward()
    assert norm.state_dict()["norm:mean"].tolist() == [0.5] * 3
    assert norm.to_scope()["norm.mean"].tolist() == [0.5] * 3


def test_it_follows_an_optimiser_and_can_be_copied():
    model = module_of(lambda x: ops.sequence_pool(layers.fc(x, 1, name="fc"), pooltype="SUM"))
    x = jagged(torch.ones(5, 3))
    before, twin = model(x).detach(), copy.deepcopy(model)
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    # Each of three weights and the bias has the gradient 5.
    assert torch.allclose(model(x), before - 20 * OFFSETS.diff()[:, None])
    assert torch.equal(twin(x), before)
    twin.load_state_dict(model.state_dict())
    assert torch.equal(twin(x), model(x))
