from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..batch import Batch, dense, weight
from ..case import Case, Form, Input


class Packing:
    """The layout of a PackedSequence: step by step, longest first."""

    def __init__(self, b: Batch) -> None:
        self.order = b.lengths.argsort(descending=True, stable=True)
        self.index = (b.positions * b.sequences + self.order.argsort()[b.owners]).argsort()
        self.sizes = b.positions.bincount().tolist()

    def form(self, step: Callable[..., list[Tensor]], states: int, width: int) -> Form:
        """`step` takes a step's rows, the weights and the states, which start as zeros. The first state is kept."""

        def run(x: Tensor, *weights: Tensor) -> Tensor:
            current, history = [x.new_zeros(self.sizes[0], width)] * states, []
            for rows in x.split(self.sizes):
                current = step(rows, *weights, *(state[: len(rows)] for state in current))
                history.append(current[0])
            return torch.cat(history)

        return Form(run, lambda x, *weights: (x[self.index], *weights), lambda y: y[self.index.argsort()])


def built_in(b: Batch, layer: Callable[..., tuple[Tensor, ...]], blocks: list[int]) -> Form:
    """PyTorch's own layer, on padded rows. It must project its input, so its matrix only reorders `blocks`."""
    order = torch.arange(len(blocks) * b.width).view(len(blocks), -1)[blocks].flatten()
    projection, zeros = torch.eye(len(order))[order], torch.zeros(1, b.sequences, b.width)
    no_bias = torch.zeros(len(order))

    def enter(x: Tensor, w: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        return b.pad(x).transpose(0, 1).contiguous(), w.t()[order], bias[order] if bias.dim() == 1 else no_bias

    def run(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        states = zeros if len(blocks) == 1 else (zeros, zeros)
        return layer(x, states, [projection, w, bias, no_bias], True, 1, 0.0, x.requires_grad, False, False)[0]

    return Form(run, enter, lambda y: b.unpad(y.transpose(0, 1)))


def lstm_step(x: Tensor, w: Tensor, bias: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    width = h.shape[1]
    candidate, gates = torch.addmm(x + bias, h, w).split([width, 3 * width], 1)
    enter, forget, show = gates.sigmoid().chunk(3, 1)
    c = (forget * c).addcmul_(enter, candidate.tanh())
    return [show * c.tanh(), c]


def lstm_unit(x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    gates, candidate = x.split([3 * c.shape[1], c.shape[1]], 1)
    enter, forget, show = gates.sigmoid().chunk(3, 1)
    c = (forget * c).addcmul_(enter, candidate.tanh())
    return c, show * c.tanh()


def gru_step(x: Tensor, w: Tensor, h: Tensor) -> list[Tensor]:
    """The reset gate comes before the product, so nn.GRU is another model."""
    d = h.shape[1]
    gate_weight, candidate_weight = w.view(-1).split([2 * d * d, d * d])
    gates, candidate = x.split([2 * d, d], 1)
    update, reset = torch.addmm(gates, h, gate_weight.view(d, 2 * d)).sigmoid_().chunk(2, 1)
    return [h.lerp(torch.addmm(candidate, reset * h, candidate_weight.view(d, d)).tanh_(), update)]


def cells(b: Batch) -> Iterator[Case]:
    d, packing = b.width, Packing(b)
    w, w3, w4 = (weight(d, k * d, scale=0.5 / d**0.5) for k in (1, 3, 4))
    call = "h, _c = lstm(x, w, bias, use_peepholes=false)"
    yield Case(
        call,
        packing.form(lstm_step, 2, d),
        built_in(b, torch.lstm, [1, 2, 0, 3]),
        x=b.ragged(4 * d),
        w=w4,
        bias=weight(4 * d),
    )
    yield Case("gru(x, w)", packing.form(gru_step, 1, d), x=b.ragged(3 * d), w=w3)
    n = 2 * b.sequences
    yield Case("c2, h = lstm_unit(x, c)", lstm_unit, x=dense(n, 4 * d), c=dense(n, d))
    yield Case("gru_unit(x, h, w)", lambda x, h, w: gru_step(x, w, h), x=dense(n, 3 * d), h=dense(n, d), w=w3)

    row = f"f32[n, {d}]"
    body = f"{{ (h: {row}, a: {row}, m: f32[{d}, {d}]) p = matmul(h, m) s = sum(p, a) t = tanh(s) return t, t }}"
    rnn = packing.form(lambda x, w, _, h: [torch.addmm(x, h, w).tanh_()], 1, d)
    call = f"_last, y = scan([zeros], [x], [], [w], lod=x.0, outputs=1, body={body})"
    yield Case(
        call,
        rnn,
        built_in(b, torch.rnn_tanh, [0]),
        x=b.ragged(d),
        w=w,
        zeros=Input(torch.zeros(b.sequences, d), fixed=True),
    )


def control_flow(b: Batch) -> Iterator[Case]:
    x, row = b.matrix(), f"f32[x.rows, {b.width}]"
    yes = Input(torch.tensor(True))
    branches = f"if_true={{ (a: {row}) t = tanh(a) return t }}, if_false={{ (a: {row}) s = square(a) return s }}"
    yield Case(f"cond(c, [x], {branches})", lambda c, x: x.tanh() if c else x.square(), c=yes, x=x)

    def loop(go: Tensor, count: Tensor, x: Tensor) -> Tensor:
        for _ in range(int(count) if go else 0):
            x = x.tanh()
        return x

    count = "j = scale(i, bias=-1) zero = fill_constant(shape=[], dtype=i64) go = greater_than(j, zero)"
    body = f"{{ (i: i64[], a: {row}) {count} t = tanh(a) return go, j, t }}"
    yield Case(f"_i, y = while(c, [i, x], body={body})", loop, c=yes, i=Input(torch.tensor(4)), x=x)


def cases(b: Batch) -> Iterator[Case]:
    yield from cells(b)
    yield from control_flow(b)
