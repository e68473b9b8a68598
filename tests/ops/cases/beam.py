import numpy as np
from harness import Case, Tensor, offsets_of

END = 0


def best(prefixes, pre_ids, pre_scores, ids, scores, size, drop_impossible=False):
    """(prefix, id, score), best first."""
    beam = []
    for p in prefixes:
        offered = [(END, pre_scores[p])] if pre_ids[p] == END else zip(ids[p], scores[p])
        for token, score in offered:
            if (drop_impossible and score == -np.inf) or (len(beam) == size and score < beam[-1][2]):
                continue
            beam = sorted([*beam[: size - 1], (p, token, score)], key=lambda c: (-c[2], -c[0]))
    return beam


def candidates(b, ties):
    """With `ties`, scores take few values, one of them -inf."""
    scores, pre_scores = b.ragged(b.w), b.rows(1)
    for x in (scores, pre_scores) if ties else ():
        x.v = np.array([-np.inf, -2, -1])[b.values(x.v.shape, 3)]
    return b.rows(1, kind=2), pre_scores, b.rows(b.w, kind=9), scores


def columns(scores):
    return np.broadcast_to(np.arange(scores.v.shape[1]), scores.v.shape)


def search(i, p, ids, scores, size, level):
    sources = scores.lod[level]
    for inner in scores.lod[level + 1 :]:
        sources = [inner[k] for k in sources]
    kept = []
    for begin, end in zip(sources, sources[1:]):
        beam = best(range(begin, end), i.v[:, 0], p.v[:, 0], ids, scores.v, size)
        if any(i.v[c[0], 0] != END for c in beam):
            kept += sorted(beam, key=lambda c: c[0])
    parents, tokens, totals = (np.array([c[k] for c in kept], t) for k, t in enumerate((np.int32, np.int64, float)))
    lod = [*scores.lod[:level], sources, offsets_of(np.bincount(parents, minlength=len(scores.v)))]
    return [Tensor(tokens[:, None], lod), Tensor(totals[:, None], lod), parents]


def case_beam_search(b):
    for ties, size, level in ((False, 2, 0), (True, 1, len(b.lod) - 1), (True, 4, 0), (False, 100, len(b.lod) // 2)):
        i, p, c, s = candidates(b, ties)
        call = f"beam_search(i, p, c, s, beam_size={size}, end_id={END}, level={level})"
        yield Case(call, search(i, p, c.v, s, size, level), i=i, p=p, c=c, s=s)
    s = b.ragged(b.w, kind="unit")
    call = f"beam_search(i, p, scores=s, beam_size=3, end_id={END}, is_accumulated=false)"
    yield Case(call, search(i, p, columns(s), s.like(p.v + np.log(s.v)), 3, 0), i=i, p=p, s=s)


def case_beam_select(b):
    for size, drop in ((3, False), (3, True), (50, True)):
        i, p, _, s = candidates(b, ties=True)
        sources = [range(begin, end) for begin, end in zip(s.lod[-1], s.lod[-1][1:])]
        beams = [best(rows, i.v[:, 0], p.v[:, 0], columns(s), s.v, size, drop) for rows in sources]
        fields = ((1, np.int64), (2, np.float64), (0, np.int64))
        want = [s.regrouped([[c[k] for c in beam] for beam in beams], (), dtype) for k, dtype in fields]
        call = f"beam_select(s, i, p, beam_size={size}, end_id={END}, drop_impossible={str(drop).lower()})"
        yield Case(call, want, i=i, p=p, s=s)


def case_beam_search_decode(b):
    """The reference carries each hypothesis forward whole, where the op follows them back."""
    sources, steps = len(b.lod[-1]) - 1, 4
    live, found = [[[]] for _ in range(sources)], [[] for _ in range(sources)]
    rows, prefixes, children = [], [], []
    for step in range(steps):
        for source in range(sources):
            prefixes.append(len(live[source]))
            grown = []
            for prefix in live[source]:
                children.append(1 if step == 0 else int(b.values((), 3)))
                for _ in range(children[-1]):
                    rows.append((int(b.values((), 3)), float(b.values(()))))
                    grown.append([*(item for item in prefix if item[0] != END), rows[-1]])
            live[source], found[source] = grown, grown or found[source]
    hypotheses = [each for beam in found for each in sorted(beam, key=lambda each: -each[-1][1])]

    def columns_of(items, lengths):
        lod = [offsets_of(level) for level in lengths]
        return [Tensor(np.array([item[k] for item in items], kind), lod) for k, kind in enumerate((np.int64, float))]

    i, s = columns_of(rows, [[sources] * steps, prefixes, children])
    want = columns_of(sum(hypotheses, []), [list(map(len, found)), list(map(len, hypotheses))])
    yield Case(f"beam_search_decode(i, s, end_id={END})", want, i=i, s=s)


def case_group_by_index(b):
    i = b.rows(kind=6)
    i.v -= 1
    groups = [np.flatnonzero(i.v == k) for k in range(4)]
    yield Case("group_by_index(i, height=4)", i.regrouped(groups, outer=[]), i=i)
