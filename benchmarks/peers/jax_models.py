"""The workloads in JAX. Row-wise work runs on packed rows; only recurrences and attention see padding."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import workloads as w
from jax import Array, lax

Feed = dict[str, Array]


class Weights(dict):
    """Parameters by name, made on first use."""

    def of(self, name: str, *shape: int) -> Array:
        if name not in self:
            self[name] = np.random.default_rng(len(self)).uniform(-0.08, 0.08, shape).astype(np.float32)
        return self[name]

    def fc(self, name: str, x: Array, size: int) -> Array:
        return x @ self.of(name, x.shape[-1], size) + self.of(name + ".b", size)

    def norm(self, name: str, x: Array) -> Array:
        return jax.nn.standardize(x) * self.of(name, x.shape[-1]) + self.of(name + ".b", x.shape[-1])


def pad(x: Array, rows: Array) -> Array:
    return x.at[rows].get(mode="fill", fill_value=0)


def unpad(x: Array, slots: Array) -> Array:
    return pad(x.reshape(-1, *x.shape[2:]), slots)


def gru(p: Weights, name: str, gates: Array, mask: Array, reverse: bool) -> Array:
    size = gates.shape[-1] // 3
    recurrent = p.of(name, size, 3 * size)

    def step(h: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        (xu, xr, xc), (hu, hr, hc) = jnp.split(item[0], 3, 1), jnp.split(h @ recurrent, 3, 1)
        update = jax.nn.sigmoid(xu + hu) * item[1][:, None]
        h += update * (jnp.tanh(xc + jax.nn.sigmoid(xr + hr) * hc) - h)
        return h, h

    return lax.scan(step, jnp.zeros((mask.shape[1], size)), (gates, mask), reverse=reverse)[1]


def bigru(p: Weights, name: str, x: Array, rows: Array, mask: Array, size: int) -> Array:
    gates = [pad(p.fc(f"{name}.in{r}", x, 3 * size), rows) for r in (0, 1)]
    return jnp.concatenate([gru(p, f"{name}.{r}", gates[r], mask, bool(r)) for r in (0, 1)], -1)


def bow(p: Weights, x: Array, f: Feed) -> Array:
    pooled = jax.ops.segment_sum(x, f["owner"], len(f["lengths"])) / jnp.sqrt(f["lengths"])[:, None]
    return p.fc("head", jnp.tanh(p.fc("hidden", pooled, x.shape[1])), w.GENRES)


def textcnn(p: Weights, x: Array, f: Feed) -> Array:
    joined = (f["owner"] == jnp.roll(f["owner"], 1))[:, None]
    windows = jnp.concatenate([jnp.roll(x, 1, 0) * joined, x, jnp.roll(x * joined, -1, 0)], 1)
    y = jnp.tanh(p.fc("window", windows, 2 * x.shape[1]))
    return p.fc("head", jax.ops.segment_max(y, f["owner"], len(f["lengths"])), w.GENRES)


def textcnn_distinct(p: Weights, x: Array, f: Feed) -> Array:
    size = 2 * x.shape[1]
    projected = (x @ p.of("window", x.shape[1], 3 * size)).reshape(-1, size)
    y = sum(pad(projected, tap) for tap in f["windows"])
    pooled = jax.ops.segment_max(y, f["owner"], len(f["lengths"]))
    return p.fc("head", jnp.tanh(pooled + p.of("window.b", size)), w.GENRES)


def two_layers(p: Weights, x: Array, f: Feed, gates: int, cell: Callable[[str, Array, Array], tuple]) -> Array:
    """`cell` takes the layer's name, the sums of the gates and the memory, and gives the output and the new memory."""
    size = x.shape[1]
    for layer in "ab":

        def step(state: tuple[Array, Array], own: Array, layer: str = layer) -> tuple:
            state = cell(layer, own + state[0] @ p.of(layer, size, gates * size), state[1])
            return state, state[0]

        zeros = jnp.zeros((len(f["lengths"]), size))
        x = unpad(lax.scan(step, (zeros, zeros), pad(p.fc(layer + ".in", x, gates * size), f["rows"]))[1], f["slots"])
    return p.fc("head", x[f["lengths"].cumsum() - 1], w.GENRES)


def lstm(p: Weights, x: Array, f: Feed) -> Array:
    def cell(_: str, sums: Array, c: Array) -> tuple[Array, Array]:
        i, forget, g, o = jnp.split(sums, 4, 1)
        c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c

    return two_layers(p, x, f, 4, cell)


def coupled_lstm(p: Weights, x: Array, f: Feed) -> Array:
    def cell(layer: str, sums: Array, c: Array) -> tuple[Array, Array]:
        forget, g, o = jnp.split(p.norm(layer + ".gates", sums), 3, 1)
        keep = jax.nn.sigmoid(forget)
        c = keep * c + (1 - keep) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(p.norm(layer + ".cell", c)), c

    return two_layers(p, x, f, 3, cell)


def bigru_crf(p: Weights, x: Array, f: Feed) -> Array:
    size = x.shape[1]
    for layer in "ab":
        x = unpad(bigru(p, layer, x, f["rows"], f["mask"], size), f["slots"])
    p.of("crf", w.TAGS + 2, w.TAGS)
    return pad(p.fc("head", x, w.TAGS), f["rows"])


def crf_loss(crf: Array, scores: Array, f: Feed) -> Array:
    def step(alpha: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        return jnp.where(item[1][:, None], jax.nn.logsumexp(alpha[:, :, None] + crf[2:], 1) + item[0], alpha), None

    mask, tags = f["mask"], pad(f["tags"], f["rows"])
    alpha = lax.scan(step, scores[0] + crf[0], (scores[1:], mask[1:]))[0]
    gold = (jnp.take_along_axis(scores, tags[..., None], 2)[..., 0] * mask).sum(0)
    gold += (crf[2:][tags[:-1], tags[1:]] * mask[1:]).sum(0)
    gold += crf[0, tags[0]] + crf[1, f["tags"][f["lengths"].cumsum() - 1]]
    return (jax.nn.logsumexp(alpha + crf[1], 1) - gold).mean()


def viterbi(crf: Array, scores: Array, f: Feed) -> Array:
    def step(best: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        moves, alive = best[:, :, None] + crf[2:], item[1][:, None]
        return jnp.where(alive, moves.max(1) + item[0], best), jnp.where(alive, moves.argmax(1), jnp.arange(w.TAGS))

    def back(tag: Array, source: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(source, tag[:, None], 1)[:, 0], tag

    best, trail = lax.scan(step, scores[0] + crf[0], (scores[1:], f["mask"][1:]))
    first, rest = lax.scan(back, (best + crf[1]).argmax(1), trail, reverse=True)
    return jnp.concatenate([first[None], rest])


def han(p: Weights, x: Array, f: Feed) -> Array:
    size = x.shape[1]
    for prefix in ("", "document_"):
        rows, mask = f[prefix + "rows"], f[prefix + "mask"]
        y = bigru(p, prefix + "gru", x, rows, mask, size // 2)
        scores = jnp.tanh(p.fc(prefix + "score", unpad(y, f[prefix + "slots"]), size)) @ p.of(prefix + "query", size)
        x = (y * jax.nn.softmax(jnp.where(mask, pad(scores, rows), -1e9), 0)[..., None]).sum(0)
    return p.fc("head", x, w.GENRES)


def transformer(p: Weights, x: Array, f: Feed) -> Array:
    size, heads = x.shape[1], w.heads(x.shape[1])
    for layer in "abcd":
        qkv = pad(p.fc(layer + ".qkv", x, 3 * size), f["rows"])
        q, k, v = qkv.reshape(*f["rows"].shape, 3, heads, -1).transpose(2, 1, 3, 0, 4)
        weights = jax.nn.softmax(jnp.where(f["mask"].T[:, None, None], q @ k.mT * (heads / size) ** 0.5, -1e9))
        y = unpad((weights @ v).transpose(2, 0, 1, 3), f["slots"]).reshape(-1, size)
        x = p.norm(layer + ".n1", x + p.fc(layer + ".mix", y, size))
        hidden = jax.nn.gelu(p.fc(layer + ".up", x, 4 * size), approximate=False)
        x = p.norm(layer + ".n2", x + p.fc(layer + ".down", hidden, size))
    return p.fc("head", x, w.TAGS)


def accumulate(name: str, p: dict, table: Array, earlier: dict | None, f: Feed) -> tuple[dict, Array]:
    def loss(p: dict, x: Array) -> Array:
        scores = globals()[name](Weights(p), x, f)
        if name == "bigru_crf":
            return crf_loss(p["crf"], scores, f)
        labels = jax.nn.one_hot(f["tags" if name == "transformer" else "genres"], scores.shape[-1])
        return -(jax.nn.log_softmax(scores) * labels).sum() / labels.sum()

    grads, rows = jax.grad(loss, (0, 1))(p, table[f["words"]])
    return jax.tree.map(jnp.add, grads, earlier) if earlier else grads, table.at[f["words"]].add(-0.1 * rows)


def train(name: str, state: tuple, earlier: dict | None, f: Feed) -> tuple:
    p, m, v, t, table = state
    grads, table = accumulate(name, p, table, earlier, f)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    p = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), p, m, v)
    return p, m, v, t + 1, table


def infer(name: str, p: dict, table: Array, f: Feed) -> Array:
    scores = globals()[name](Weights(p), table[f["words"]], f)
    return viterbi(p["crf"], scores, f) if name == "bigru_crf" else scores
