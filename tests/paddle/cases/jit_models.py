"""Models written with paddle.nn and saved by paddle.jit.save: as .pdmodel in 2.6, and as .json in 3.3."""

import functools

import numpy as np
import paddle

from recording import RELEASE, base, case, predict
from tensors import declared_shapes

CASES = {}
nn = paddle.nn if RELEASE != "1.8" else None


def model(gradients=True):
    """The function returns a layer, and a function from Draws to feeds."""

    def add(build):
        @case(CASES, "2.6", "3.3")
        @functools.wraps(build)
        def record(recording):
            paddle.disable_static()
            with base.unique_name.guard():
                layer, batch = build()
                shapes = declared_shapes(batch)
                randomize(layer, recording.weights())
                batches = [batch(draws) for draws in recording.draws()]
                slopes = [differentiate(layer, feeds) if gradients else None for feeds in batches]
                specs = [paddle.static.InputSpec(shapes[name], x.dtype.name, name) for name, x in batches[0].items()]
                layer.eval()
                paddle.jit.save(paddle.jit.to_static(layer, specs, full_graph=True), str(recording.model / "net"))
            (recording.model / "net.pdiparams.info").unlink(missing_ok=True)
            program = recording.model / ("net.json" if RELEASE == "3.3" else "net.pdmodel")
            for feeds, found in zip(batches, slopes):
                results = predict(program, feeds)
                recording.add_batch(feeds, results, found)
            recording.describe(program, results, recording.model / "net")

        return record

    return add


def randomize(layer, draws):
    for name, parameter in layer.named_parameters():
        limits = (0.5, 1.5) if name.endswith("variance") else (-0.6, 0.6)
        parameter.set_value(draws.floats(*parameter.shape, low=limits[0], high=limits[1]))


def differentiate(layer, feeds):
    layer.clear_gradients()
    results = paddle.utils.flatten(layer(*map(paddle.to_tensor, feeds.values())))
    sum(paddle.sin(3 * result + 1).sum() for result in results if result.is_floating_point()).backward()
    trained = [parameter for parameter in layer.parameters() if parameter.trainable]
    return {each.name: (paddle.zeros_like(each) if each.grad is None else each.grad).numpy() for each in trained}


@model()
def mlp():
    parts = [nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 4), nn.Tanh(), nn.Dropout(0.0), nn.Linear(4, 3), nn.Softmax()]
    return nn.Sequential(*parts), lambda draws: {"x": draws.floats(draws.n, 5)}


@model()
def cnn():
    parts = [nn.Conv2D(2, 4, 3, padding=1), nn.BatchNorm2D(4, use_global_stats=True), nn.ReLU(), nn.MaxPool2D(2)]
    parts += [nn.Conv2D(4, 4, 3, groups=4), nn.Hardswish(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 3)]

    def batch(draws):
        return {"x": draws.floats(draws.n, 2, draws.number(6, 10), draws.number(6, 10))}

    return nn.Sequential(*parts), batch


def tagger(kind, with_lengths, **options):
    class Tagger(nn.Layer):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(11, 4, padding_idx=0)
            self.rnn = kind(4, 3, **options)
            self.head = nn.Linear(3 * self.rnn.num_directions, 2)

        def forward(self, words, lengths=None):
            rows, last = self.rnn(self.embedding(words), sequence_length=lengths)
            return self.head(rows), last

    def batch(draws):
        lengths = draws.lengths()
        words = {"words": draws.ints(11, draws.n, lengths.max() + draws.seed % 2)}
        return {**words, "lengths": lengths} if with_lengths else words

    return Tagger(), batch


DEEP = {"num_layers": 2, "direction": "bidirect"}


@model()
def lstm():
    return tagger(nn.LSTM, False)


@model()
def lstm_deep():
    return tagger(nn.LSTM, False, **DEEP)


@model()
def lstm_deep_with_lengths():
    return tagger(nn.LSTM, True, **DEEP)


@model()
def gru_deep():
    return tagger(nn.GRU, False, **DEEP)


@model()
def gru_deep_with_lengths():
    return tagger(nn.GRU, True, **DEEP)


@model()
def simple_rnn_with_lengths():
    return tagger(nn.SimpleRNN, True, direction="bidirect")


@model()
def transformer_encoder():
    class Encoder(nn.Layer):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(11, 4)
            self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu"), 2)
            self.head = nn.Linear(4, 3)

        def forward(self, words):
            mask = paddle.unsqueeze((words == 0).astype("float32") * -1e4, [1, 2])
            rows = self.layers(self.embedding(words), mask)
            return rows, self.head(rows[:, 0])

    def batch(draws):
        lengths = draws.lengths(low=2)
        words = draws.ints(11, draws.n, lengths.max(), low=1)
        return {"words": words * (np.arange(lengths.max()) < lengths[:, None])}

    return Encoder(), batch


@model(gradients=False)
def greedy_decoder():
    class Decoder(nn.Layer):
        def __init__(self):
            super().__init__()
            self.embedding, self.cell, self.head = nn.Embedding(11, 4), nn.LSTMCell(4, 3), nn.Linear(3, 11)

        def forward(self, words):
            word, chosen = words[:, 0], []
            _, state = self.cell(self.embedding(word))
            for _ in range(paddle.shape(words)[1]):
                hidden, state = self.cell(self.embedding(word) * 4, state)
                word = paddle.argmax(self.head(hidden * 8), 1)
                chosen.append(word)
            return paddle.stack(chosen, 1), hidden

    return Decoder(), lambda draws: {"words": draws.ints(11, draws.n, draws.number(1, 5))}


@model()
def loop_and_branch():
    class Looper(nn.Layer):
        def __init__(self):
            super().__init__()
            self.step, self.few, self.many = nn.Linear(3, 3), nn.Linear(3, 2), nn.Linear(3, 2)

        def forward(self, x):
            passes = paddle.zeros([1], "int64")
            while paddle.sum(x * x) < 40:
                x = x * 1.5 + paddle.tanh(self.step(x)) * 0.25
                passes = passes + 1
            if passes < 3:
                y = self.few(x)
            else:
                y = paddle.tanh(self.many(x))
            return y, passes

    return Looper(), lambda draws: {"x": draws.floats(draws.n, 3)}
