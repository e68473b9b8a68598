"""Ops on LoD, recurrent ops, and structured prediction."""

import numpy as np

from single_ops import BEFORE_3, F32, I32, I64, constant, each, op_adder, size_of
from tensors import Ragged, offsets

CASES = {}
op = op_adder(CASES)


def rows(*shape, depth=1, low=0):
    return lambda d: {"X": d.rows(d.lod(depth, low=low, end=6 - depth), *shape)}


def ids(slot="X", depth=1, dtype="int64"):
    return lambda d: {slot: d.ids(d.lod(depth, low=0, end=9 - 2 * depth), 4, dtype=dtype)}


def like_nested(level):
    """X has a row for each item of that level of Y."""

    def inputs(d):
        lod = d.lod(2, end=3)
        return {"X": d.floats(lod[level][-1], 2), "Y": d.rows(lod, 1)}

    return inputs


def with_offsets(d):
    (level,) = d.lod(low=0)
    return {"X": d.floats(level[-1], 2), "Y": np.array(level, "int32")}


POOLS = each(pooltype=["AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"])
op("sequence_pool", rows(2, low=1), *POOLS)
op("sequence_pool.empty", rows(2), *[{**pool, "pad_value": 0.5} for pool in POOLS])
op("sequence_pool.nested", rows(2, 1, depth=2, low=1), *POOLS)
op("sequence_pool.index", rows(2), {"pooltype": "MAX"}, outputs="MaxIndex")
op("sequence_pool.inference", rows(2), {"pooltype": "MAX", "is_test": True}, wrt="")
op("sequence_softmax", rows(1))
op("sequence_softmax.nested", rows(depth=2, low=1))
op("sequence_reverse", rows(2))
op("sequence_reshape", lambda d: {"X": d.rows([offsets(d.lengths(low=0, end=3) * 2)], 3)}, *each(new_dim=[1, 2, 3, 6]))
op("sequence_enumerate", ids(), *each(win_size=[2, 3], pad_value=[0, 7]))
op("sequence_erase", ids(dtype="int32"), *each(tokens=[[1], [0, 2, 9]]))
op("sequence_erase.nested", ids(depth=2), {"tokens": [1]})
op("sequence_concat", lambda d: {"X": [rows(2, low=low)(d)["X"] for low in (1, 0, 1)]})
op("row_conv", lambda d: {**rows(2, low=1)(d), "Filter": d.floats(3, 2)})
op("row_conv.padded", lambda d: {"X": d.floats(d.n, 4, 2), "Filter": d.floats(3, 2)})
op(
    "sequence_conv",
    lambda d: {**rows(2)(d), "Filter": d.floats(6, 2)},
    *each(contextLength=[3], contextStart=[-2, -1, 0]),
)
# Paddle's gradient is wrong for a sequence that ends before its first window starts.
op(
    "sequence_conv.ahead",
    lambda d: {**rows(2, low=2)(d), "Filter": d.floats(6, 2)},
    {"contextLength": 3, "contextStart": 1},
)
op(
    "sequence_conv.padding",
    lambda d: {**rows(2, low=1)(d), "Filter": d.floats(6, 2), "PaddingData": d.floats(2, 2)},
    *each(contextLength=[3], contextStart=[-2, -1, 0], paddingTrainable=[True]),
)

op("sequence_expand sequence_expand_as", lambda d: {"X": d.floats(d.n, 2), "Y": d.rows(d.lod(low=0), 1)}, wrt="X")
op("sequence_expand.sequences", lambda d: {**rows(2, low=1)(d), "Y": d.rows(d.lod(low=0, end=3), 1)}, wrt="X")
op("sequence_expand.outer", lambda d: {**rows(2, low=1)(d), "Y": d.rows(d.lod(2, end=3), 1)}, {"ref_level": 0}, wrt="X")
op("sequence_expand.inner", like_nested(0), *each(ref_level=[1, -1]), wrt="X")


def slices(d):
    x = rows(2, low=2)(d)["X"]
    starts = np.array([[d.number(0, size)] for size in np.diff(x.lod[0])])
    return {
        "X": x,
        "Offset": starts,
        "Length": np.array([[d.number(1, left + 1)] for left in np.diff(x.lod[0]) - starts[:, 0]]),
    }


def scatters(d):
    lod = d.lod()
    return {"X": d.floats(d.n, 3), "Ids": d.ids(lod, 3), "Updates": d.rows(lod, 1)}


op("sequence_slice", slices)
op("sequence_scatter", scatters)
op("sequence_pad", lambda d: {**rows(2)(d), "PadValue": d.floats(1)}, *each(padded_length=[-1, 5]), wrt="X")
op("sequence_pad.row", lambda d: {**rows(2)(d), "PadValue": d.floats(2)}, wrt="X")
op("sequence_unpad", lambda d: {"X": d.floats(d.n, 4, 2), "Length": d.lengths(low=0)})
op("sequence_unpad.matrix", lambda d: {"X": d.floats(d.n, 4), "Length": d.lengths()})
op("sequence_mask", lambda d: {"X": d.lengths(low=0)}, *each(maxlen=[-1, 3], out_dtype=[I64, F32]))
op(
    "sequence_mask.tensor",
    lambda d: {"X": d.ints(5, d.n, 2, dtype="int32")},
    {"out_dtype": I32},
    made=lambda _: {"MaxLenTensor": constant(3)},
)
op(
    "sequence_mask.size",
    lambda d: {"X": d.lengths(), "_x": d.floats(d.n + 2)},
    {"out_dtype": F32},
    wrt="",
    made=lambda v: {"MaxLenTensor": size_of(v["_x"], 0)},
)
op(
    "lod_reset",
    lambda d: {"X": d.rows([[0, 1, 4]], 2)},
    {"target_lod": [0, 2, 2, 4]},
    {"target_lod": [0, 1, 2, 3, 4], "append": True},
)
op("lod_reset.like", like_nested(-1), {}, {"target_lod": [0, 1], "append": True}, wrt="X")
op("lod_reset.offsets", with_offsets)


def small(d, *shape):
    return d.floats(*shape, low=-1, high=1)


def recurrent(gates, bias=None, states=(), low=1, **weights):
    def inputs(d):
        tensors = {"Input": d.rows(d.lod(low=low, end=4), 2 * gates, low=-1, high=1), "Weight": small(d, 2, 2 * gates)}
        tensors.update({slot: small(d, *shape) for slot, shape in weights.items()})
        return {
            **tensors,
            **({"Bias": small(d, 1, bias)} if bias else {}),
            **{slot: small(d, d.n, 2) for slot in states},
        }

    return inputs


BOTH_WAYS = [False, True]
ODD = {"gate_activation": "tanh", "cell_activation": "sigmoid", "candidate_activation": "relu"}
# Paddle loses a gradient that arrives through Cell, so Cell is compared apart.
op("lstm", recurrent(4, 14), *each(is_reverse=BOTH_WAYS), ODD, {"cell_activation": "identity"}, outputs="Hidden")
op("lstm.states", recurrent(4, 8, ["H0", "C0"]), *each(use_peepholes=[False], is_reverse=BOTH_WAYS), outputs="Hidden")
op("lstm.cell", recurrent(4, 14, low=0), *each(is_reverse=BOTH_WAYS), wrt="")
op(
    "lstmp",
    recurrent(4, 14, ProjWeight=(2, 2)),
    {},
    {"is_reverse": True, "proj_activation": "identity"},
    outputs="Projection",
)
op(
    "lstmp.clipped",
    recurrent(4, 8, ProjWeight=(2, 2)),
    {"use_peepholes": False, "cell_clip": 0.25, "proj_clip": 0.0625},
    wrt="",
)
op(
    "lstmp.states",
    recurrent(4, 14, ["H0", "C0"], ProjWeight=(2, 2)),
    {"proj_activation": "sigmoid", "cell_activation": "relu"},
    wrt="",
)
op("lstm_unit", lambda d: {"X": d.floats(d.n, 8), "C_prev": d.floats(d.n, 2)}, {}, {"forget_bias": 1.0})
op(
    "gru",
    recurrent(3, 6),
    *each(is_reverse=BOTH_WAYS, origin_mode=BOTH_WAYS),
    {"activation": "relu", "gate_activation": "tanh"},
)
op("gru.state", recurrent(3, None, ["H0"]), *each(is_reverse=BOTH_WAYS))
op("gru.empty", recurrent(3, 6, low=0))
op(
    "gru_unit",
    lambda d: {
        "Input": small(d, d.n, 6),
        "HiddenPrev": small(d, d.n, 2),
        "Weight": small(d, 2, 6),
        "Bias": small(d, 1, 6),
    },
    *each(origin_mode=BOTH_WAYS),
    {"activation": 3, "gate_activation": 2},
    {"activation": 0},
)


def padded_rnn(mode, layers, directions, with_lengths):
    gates, states = {"LSTM": (4, 2), "GRU": (3, 1)}.get(mode, (1, 1))

    def inputs(d):
        widths = [1 if layer == 0 else 2 * directions for layer in range(layers) for _ in range(directions)]
        weights = [small(d, 2 * gates, size) for width in widths for size in (width, 2)]
        weights += [small(d, 2 * gates) for _ in weights]
        lengths = d.lengths(end=4).astype("int32")
        first = [small(d, layers * directions, d.n, 2) for _ in range(states)]
        if with_lengths and directions == 2:  # going backwards, Paddle's gradient takes the first state to be zeros
            first[0] *= 0
        tensors = {"Input": small(d, lengths.max(), d.n, 1), "PreState": first, "WeightList": weights}
        return {**tensors, "SequenceLength": lengths} if with_lengths else tensors

    sizes = {"mode": mode, "num_layers": layers, "is_bidirec": directions == 2, "input_size": 1, "hidden_size": 2}
    op(f"rnn.{mode}_{layers}_{directions}", inputs, sizes, outputs=f"Out State:{states}")


for options in [("LSTM", 1, 2, True), ("LSTM", 2, 1, False), ("GRU", 1, 1, True), ("GRU", 2, 2, False)]:
    padded_rnn(*options)
padded_rnn("RNN_TANH", 2, 2, True)
padded_rnn("RNN_RELU", 1, 1, False)


def tagged(*more, padded=False, low=1):
    def inputs(d):
        lod = d.lod(low=low)
        tensors = {"Emission": d.rows(lod, 3), "Transition": d.floats(5, 3), "Label": d.ids(lod, 3)}
        if padded:
            tensors.update(Emission=d.floats(d.n, 4, 3), Label=d.ints(3, d.n, 4), Length=np.diff(lod[0]))
        return {slot: tensor for slot, tensor in tensors.items() if slot != "Label" or slot in more}

    return inputs


op("linear_chain_crf", tagged("Label"))
op("linear_chain_crf.empty", tagged("Label", low=0))
op("linear_chain_crf.padded", tagged("Label", padded=True))
op("crf_decoding", tagged(low=0))
op("crf_decoding.label", tagged("Label"))
op("crf_decoding.padded", tagged(padded=True))
op("crf_decoding.padded_label", tagged("Label", padded=True))
op(
    "viterbi_decode",
    lambda d: {"Input": d.floats(d.n, 5, 4), "Transition": d.floats(4, 4), "Length": d.lengths()},
    *each(include_bos_eos_tag=BOTH_WAYS),
)


def chunks(labels, padded=False):
    def inputs(d):
        lod = d.lod(low=4, end=9)
        shape = (d.n, 8) if padded else (lod[0][-1], 1)
        truth = d.ints(labels, *shape)
        tensors = {"Inference": np.where(d.ints(4, *shape) > 0, truth, d.ints(labels, *shape)), "Label": truth}
        return {**tensors, "SeqLength": np.diff(lod[0])} if padded else {k: Ragged(x, lod) for k, x in tensors.items()}

    return inputs


for scheme, tags in [("IOB", 2), ("IOE", 2), ("IOBES", 4), ("plain", 1)]:
    op(
        "chunk_eval." + scheme,
        chunks(2 * tags + 1),
        *each(num_chunk_types=[2], chunk_scheme=[scheme], excluded_chunk_types=[[], [1]]),
    )
op("chunk_eval.padded", chunks(5, padded=True), {"num_chunk_types": 2})


def frames(d):
    return {"Logits": d.rows(d.lod(low=3, end=6), 4), "Label": d.ids(d.lod(end=3), 3, low=1, dtype="int32")}


def padded_frames(d):
    lengths = {"LogitsLength": d.lengths(low=3, end=6), "LabelLength": d.lengths(end=3)}
    return {"Logits": d.floats(5, d.n, 4), "Label": d.ints(3, d.n, 2, low=1, dtype="int32"), **lengths}


op("warpctc", frames, {}, {"blank": 3}, {"norm_by_times": True})
op("warpctc.nested", lambda d: {**frames(d), "Logits": d.rows(d.lod(2, low=2, end=3), 4)}, wrt="")
op("warpctc.padded", padded_frames, {}, {"blank": 3, "norm_by_times": True})


def alignments(depth):
    """Something is always kept: otherwise Paddle gives one row of -1, and lodc none."""

    def inputs(d):
        tokens = ids(depth=depth)(d)["X"]
        tokens.values[0] = 1
        return {"Input": tokens}

    return inputs


op("ctc_align", alignments(1), *each(blank=[0, 2], merge_repeated=BOTH_WAYS))
op("ctc_align.nested", alignments(2))
op(
    "ctc_align.padded",
    lambda d: {"Input": d.ints(3, d.n, 4), "InputLength": d.lengths()[:, None]},
    {"padding_value": 7},
    outputs="Output OutputLength",
)
op("edit_distance", lambda d: {**ids("Hyps")(d), "Refs": d.ids(d.lod(), 4)}, *each(normalized=BOTH_WAYS))
op(
    "edit_distance.padded",
    lambda d: {
        "Hyps": d.ints(3, d.n, 4),
        "Refs": d.ints(3, d.n, 4),
        "HypsLength": d.lengths(),
        "RefsLength": d.lengths(),
    },
)


def candidates(with_ids):
    def inputs(d):
        sources = d.lod(end=4)[0]
        lod = [sources, range(sources[-1] + 1)]
        tensors = {"pre_ids": d.ids(lod, 4), "pre_scores": d.rows(lod, 1), "scores": d.rows(lod, 3, low=0, high=2)}
        tensors["pre_ids"].values[0] = 2  # one prefix goes on
        return {**tensors, "ids": d.ids(lod, 9, [3])} if with_ids else tensors

    return inputs


STEPS = each(level=[0], beam_size=[1, 2], end_id=[0], is_accumulated=BOTH_WAYS)
op("beam_search", candidates(True), *STEPS, outputs="selected_ids selected_scores parent_idx")
op("beam_search.columns", candidates(False), *STEPS[:2], only=BEFORE_3)
