import numpy as np
from harness import Case, Tensor, levels_of


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def walk(x, states, step, reverse=False):
    """Runs `step(row, *states)` along each sequence alone. Gives each state's history and its last values."""
    histories = [[] for _ in states]
    finals = [state.copy() for state in states]
    for s, rows in enumerate(x.sequences()):
        current, seen = [state[s] for state in states], []
        for row in rows[::-1] if reverse else rows:
            current = step(row, *current)
            seen.append(current)
        for k, history in enumerate(histories):
            history.append([each[k] for each in (seen[::-1] if reverse else seen)])
            finals[k][s] = current[k]
    return [x.regrouped(h, state.shape[1:]) for h, state in zip(histories, states)], finals


def weights(b, *shape):
    return Tensor(b.values(shape) / 8)


def case_lstm(b):
    d = min(b.w, 19)
    x, w, bias, h0, c0 = b.ragged(4 * d), weights(b, d, 4 * d), b.dense(1, 7 * d), b.per_sequence(d), b.per_sequence(d)

    def step(row, h, c, peep):
        g, i, f, o = np.split(row + h @ w.v + bias.v[0, : 4 * d], 4)
        pi, pf, po = np.split(bias.v[0, 4 * d :] * peep, 3)
        c = sigmoid(i + pi * c) * np.tanh(g) + sigmoid(f + pf * c) * c
        return sigmoid(o + po * c) * np.tanh(c), c

    want = walk(x, [h0.v, c0.v], lambda *a: step(*a, 1), reverse=True)[0]
    yield Case("lstm(x, w, bias, h0, c0, is_reverse=true)", want, x=x, w=w, bias=bias, h0=h0, c0=c0)
    want = walk(x, [h0.v * 0, c0.v * 0], lambda *a: step(*a, 0))[0]
    yield Case("lstm(x, w, bias, use_peepholes=false)", want, x=x, w=w, bias=bias.v[0, : 4 * d])

    previous = b.rows(d)
    i, f, o, g = np.split(x.v, 4, 1)
    c = sigmoid(i) * np.tanh(g) + sigmoid(f + 1) * previous.v
    yield Case("lstm_unit(x, c, forget_bias=1)", [x.like(c), x.like(sigmoid(o) * np.tanh(c))], x=x, c=previous)


def case_gru(b):
    d = min(b.w, 19)
    x, w, bias, h0, previous = b.ragged(3 * d), weights(b, d, 3 * d), b.dense(1, 3 * d), b.per_sequence(d), b.rows(d)
    gates, candidates = w.v.ravel()[: 2 * d * d].reshape(d, 2 * d), w.v.ravel()[2 * d * d :].reshape(d, d)

    def step(row, h, origin=False):
        u, r = np.split(sigmoid(row[..., : 2 * d] + h @ gates), 2, -1)
        k = np.tanh(row[..., 2 * d :] + (r * h) @ candidates)
        return [u * h + (1 - u) * k if origin else (1 - u) * h + u * k]

    yield Case("gru(x, w, bias, h0)", walk(x.like(x.v + bias.v), [h0.v], step)[0], x=x, w=w, bias=bias, h0=h0)
    want = walk(x, [h0.v * 0], lambda *a: step(*a, True), reverse=True)[0]
    yield Case("gru(x, w, is_reverse=true, origin_mode=true)", want, x=x, w=w)
    yield Case("gru_unit(x, h, w)", x.like(step(x.v, previous.v)[0]), x=x, h=previous, w=w)


def case_scan(b):
    """Every kind of input and result. The two states swap places at each step."""
    d = min(b.w, 19)
    x, h0, g0, each, w = b.ragged(d), b.per_sequence(d), b.per_sequence(d), b.per_sequence(d), weights(b, d, d)
    row = f"FLOAT[n, {d}]"
    body = f"""{{ (h: {row}, g: {row}, a: {row}, c: {row}, m: FLOAT[{d}, {d}])
        p = matmul(a, m) q = matmul(g, m) s = sum(p, q, c) t = tanh(s)
        u = elementwise_mul(t, h) total = reduce_mean(m, dim=[1]) outer = matmul(t, a, transpose_X=true, alpha=0.125)
        return t, h, t, u, outer }}"""
    joined = x.like(np.concatenate([x.v, np.repeat(each.v, b.lengths, 0)], 1))
    for reverse in (False, True):
        (t, h), finals = walk(joined, [h0.v, g0.v], lambda r, h, g: (np.tanh((r[:d] + g) @ w.v + r[d:]), h), reverse)
        sums = np.array([s.sum(0) for s in x.like(t.v * h.v).sequences()]).reshape(-1, d)
        want = [x.pooled(finals[0]), x.pooled(finals[1]), t, sums, t.v.T @ x.v / 8]
        how = f"lod={levels_of('x', x)}, outputs=1, context_sums=1, reverse={str(reverse).lower()}"
        yield Case(f"scan([h0, g0], [x], [each], [w], {how}, body={body})", want, x=x, h0=h0, g0=g0, each=each, w=w)


def case_scan_over_sequences(b):
    """The cell attends over a second ragged input."""
    d = 3
    x, h0, memory = b.ragged(d), b.per_sequence(d), b.regrouped(b.values(b.n_sequences, 4), d, nested=False)
    body = f"""{{ (h: FLOAT[n, {d}], a: FLOAT[n, {d}], m: FLOAT[m.rows, {d}] over m.0)
        spread = sequence_expand_as(h, m) mixed = elementwise_mul(spread, m) squashed = tanh(mixed)
        read = sequence_pool(squashed, pooltype=SUM) next = elementwise_add(a, read) t = tanh(next) return t, t }}"""
    owners = x.like(np.concatenate([x.v, np.repeat(np.arange(b.n_sequences), b.lengths)[:, None]], 1))
    texts = memory.sequences()
    (history,), (final,) = walk(owners, [h0.v], lambda r, h: [np.tanh(r[:d] + np.tanh(h * texts[int(r[d])]).sum(0))])
    call = f"scan([h0], [x], [memory], lod={levels_of('x', x)}, outputs=1, body={body})"
    yield Case(call, [x.pooled(final), history], x=x, h0=h0, memory=memory)


def case_control_flow(b):
    x, w = b.ragged(3), weights(b, 3, 3)
    ragged, matrix = f"FLOAT[x.rows, 3] over {levels_of('x', x)}", "FLOAT[3, 3]"
    branches = f"""if_true={{ (a: {ragged}, m: {matrix}) p = matmul(a, m) t = tanh(p) return t }},
        if_false={{ (a: {ragged}, m: {matrix}) s = square(a) return s }}"""
    for taken, want in ((True, np.tanh(x.v @ w.v)), (False, x.v**2)):
        yield Case(f"cond(c, [x, w], {branches})", x.like(want), c=np.array([taken]), x=x, w=w)

    count = "j = scale(i, bias=-1) zero = fill_constant(shape=[], dtype=i64) go = greater_than(j, zero)"
    body = f"{{ (i: i64[], a: {ragged}, m: {matrix}) {count} p = matmul(a, m) t = tanh(p) return go, j, t }}"
    for passes in (0, 3):
        want = x.v
        for _ in range(passes):
            want = np.tanh(want @ w.v)
        inputs = {"c": np.array(passes > 0), "i": np.int64(passes), "x": x, "w": w}
        yield Case(f"while(c, [i, x], [w], body={body})", [np.int64(0), x.like(want)], **inputs)

    # Each pass doubles the sequences.
    x = b.regrouped(b.lengths, 2, nested=False)
    body = f"{{ (i: i64[], a: FLOAT[a.rows, 2] over a.0) {count} t = tanh(a) both = concat(a, t) return go, j, both }}"
    once = x.sequences() + [np.tanh(s) for s in x.sequences()]
    want = [np.int64(0), x.regrouped(once + [np.tanh(s) for s in once])]
    yield Case(f"while(c, [i, x], body={body})", want, c=np.array(True), i=np.int64(2), x=x)
