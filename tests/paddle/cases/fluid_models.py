"""Whole models in the manner of the Paddle book and PaddleNLP, built with Paddle 1.8's layers."""

import functools

import numpy as np

from recording import RELEASE, append_gradients, base, case, fresh_program, run
from tensors import Ragged

CASES = {}
WORDS = 11
END = 3
fluid = base
layers = base.layers if RELEASE == "1.8" else None


def model(gradients=True, combined=False, persistables=False, spread=0.6):
    """The function builds a network. It returns the results, and a function from Draws to feeds. Weights lie within
    `spread` of 0."""

    def add(build):
        @case(CASES, "1.8")
        @functools.wraps(build)
        def record(recording):
            with fresh_program() as main:
                results, batch = build()
                executor = fluid.Executor(fluid.CPUPlace())
                executor.run(fluid.default_startup_program())
                randomize(main.all_parameters(), recording.weights(), spread)
                batches = [batch(draws) for draws in recording.draws()]
                if persistables:
                    fluid.io.save_persistables(executor, str(recording.folder / "persistables"), main)
                # Saving adds ops to the program that it is given.
                copy = main.clone()
                targets = [copy.global_block().var(result.name) for result in results]
                files = {"model_filename": "model", "params_filename": "params"} if combined else {}
                folder = str(recording.model)
                with fluid.program_guard(copy):
                    names = fluid.io.save_inference_model(folder, list(batches[0]), targets, executor, copy, **files)
                recording.describe(recording.model / files.get("model_filename", "__model__"), names, recording.model)
                trainable = [parameter for parameter in main.all_parameters() if parameter.trainable]
                found = append_gradients(results, trainable) if gradients else {}
                for feeds in batches:
                    with fluid.scope_guard(fluid.Scope()):
                        saved, _, fetch = fluid.io.load_inference_model(folder, executor, **files)
                        outputs = dict(zip(names, run(saved, feeds, fetch)))
                    slopes = run(main, feeds, list(found.values())) if found else []
                    recording.add_batch(feeds, outputs, {name: slope.values for name, slope in zip(found, slopes)})

        return record

    return add


def randomize(parameters, draws, spread):
    """Paddle starts biases at zero, which would hide mistakes."""
    for parameter in parameters:
        limits = (0.5, 1.5) if parameter.name.endswith("variance") else (-spread, spread)
        values = draws.floats(*parameter.shape, low=limits[0], high=limits[1])
        fluid.global_scope().find_var(parameter.name).get_tensor().set(values, fluid.CPUPlace())


def ids(name, depth=1):
    return layers.data(name, [1], dtype="int64", lod_level=depth)


def embed(words, width=4, table=None, **options):
    return layers.embedding(words, [WORDS, width], param_attr=table, **options)


def sentences(*names, depth=1, low=1):
    """Feeds that are grouped each in its own way."""
    return lambda draws: {name: draws.ids(draws.lod(depth, low=low, end=7 - 2 * depth), WORDS) for name in names}


def counter(value):
    return layers.fill_constant([1], "int64", value)


@model(persistables=True)
def sentiment_conv():
    rows = embed(ids("words"))
    pooled = [fluid.nets.sequence_conv_pool(rows, 5, size, act="tanh", pool_type="sqrt") for size in (3, 4)]
    return [layers.fc(pooled, 2, act="softmax")], sentences("words")


@model(combined=True)
def sentiment_stacked_lstm():
    inputs = [embed(ids("words"))]
    for depth in range(3):
        projected = layers.fc(inputs, 12)
        inputs = [projected, layers.dynamic_lstm(projected, 12, is_reverse=depth == 1)[0]]
    return [layers.fc([layers.sequence_pool(rows, "max") for rows in inputs], 2, act="softmax")], sentences("words")


def lstm_step(inputs, hidden, cell):
    forget, keep, output = (layers.fc([hidden, *inputs], 3, act="sigmoid") for _ in range(3))
    cell = layers.sums([forget * cell, keep * layers.fc([hidden, *inputs], 3, act="tanh")])
    return output * layers.tanh(cell), cell


@model()
def sentiment_dynamic_rnn():
    rows = layers.fc(embed(ids("words")), 3, act="tanh")
    rnn = layers.DynamicRNN()
    with rnn.block():
        word = rnn.step_input(rows)
        memories = [rnn.memory(value=0.0, shape=[3]) for _ in range(2)]
        states = lstm_step([word], *memories)
        for memory, state in zip(memories, states):
            rnn.update_memory(memory, state)
        rnn.output(states[0])
    return [layers.fc(layers.sequence_last_step(rnn()), 2, act="softmax")], sentences("words")


@model()
def recommender():
    traits = ["user", "gender", "age", "job"]
    user = layers.concat([layers.fc(embed(ids(name, 0)), 3) for name in traits], axis=1)
    movie = [
        layers.fc(embed(ids("movie", 0)), 3),
        layers.sequence_pool(embed(ids("categories")), "sum"),
        fluid.nets.sequence_conv_pool(embed(ids("title")), 3, 3, act="tanh", pool_type="sum"),
    ]
    sides = [layers.fc(side, 6, act="tanh") for side in (user, layers.concat(movie, axis=1))]
    rating = layers.scale(layers.cos_sim(*sides), scale=5.0)
    cost = layers.mean(layers.square_error_cost(rating, layers.data("score", [1]))) / 25  # the sine of more is unsteady

    def batch(draws):
        single = {name: draws.ints(WORDS, draws.n, 1) for name in [*traits, "movie"]}
        return {**single, **sentences("categories", "title")(draws), "score": draws.floats(draws.n, 1, low=2, high=5)}

    return [rating, cost], batch


@model()
def semantic_roles():
    context = ["word", "before", "after"]
    fixed = fluid.ParamAttr(name="emb", trainable=False)
    inputs = [embed(ids(name), table=fixed) for name in context] + [embed(ids("verb")), embed(ids("mark"), 2)]
    options = {"candidate_activation": "relu", "gate_activation": "sigmoid", "cell_activation": "sigmoid"}
    for depth in range(3):
        mixed = layers.sums([layers.fc(rows, 8, act="tanh") for rows in inputs])
        inputs = [mixed, layers.dynamic_lstm(mixed, 8, is_reverse=depth == 1, **options)[0]]
    emission = layers.sums([layers.fc(rows, 5, act="tanh") for rows in inputs])
    transition = fluid.ParamAttr(name="crfw")
    cost = layers.mean(layers.linear_chain_crf(emission, ids("target"), transition))

    def batch(draws):
        lod = draws.lod(end=7)
        return {**{name: draws.ids(lod, WORDS) for name in [*context, "verb", "mark"]}, "target": draws.ids(lod, 5)}

    return [emission, layers.crf_decoding(emission, transition), cost], batch


@model()
def word2vec():
    names = ["first", "second", "third", "fourth"]
    joined = layers.concat([embed(ids(name, 0), table="shared_w") for name in names], axis=1)
    guess = layers.fc(layers.fc(joined, 6, act="sigmoid"), WORDS, act="softmax")
    cost = layers.mean(layers.cross_entropy(guess, ids("next", 0)))
    return [guess, cost], lambda draws: {name: draws.ints(WORDS, draws.n, 1) for name in [*names, "next"]}


@model(combined=True)
def digits():
    maps = fluid.nets.simple_img_conv_pool(layers.data("img", [1, 12, 12]), 3, 3, 2, 2, act="relu")
    maps = layers.batch_norm(maps, moving_variance_name="variance", use_global_stats=True)
    guess = layers.fc(fluid.nets.simple_img_conv_pool(maps, 4, 2, 2, 2, act="relu"), 10, act="softmax")

    def batch(draws):
        return {"img": draws.floats(draws.n, 1, 12, 12, low=-1, high=1), "label": draws.ints(10, draws.n, 1)}

    return [guess, layers.accuracy(guess, ids("label", 0), k=4)], batch


def encode(words):
    rows = embed(words)
    both = [layers.dynamic_gru(layers.fc(rows, 9, bias_attr=False), 3, is_reverse=back) for back in (False, True)]
    encoded = layers.concat(both, axis=1)
    start = layers.fc(layers.sequence_first_step(both[1]), 3, act="tanh", bias_attr=False)
    return encoded, layers.fc(encoded, 3, bias_attr=False), start


def attend(state, encoded, keys):
    query = layers.sequence_expand(layers.fc(state, 3, bias_attr=False), keys)
    weights = layers.sequence_softmax(layers.fc(layers.tanh(keys + query), 1, bias_attr=False))
    return layers.sequence_pool(layers.elementwise_mul(encoded, layers.reshape(weights, [-1]), axis=0), "sum")


def decode_step(word, state, encoded, keys):
    gates = layers.fc([attend(state, encoded, keys), word], 9, bias_attr=False)
    return layers.gru_unit(gates, state, 9)[0]


@model()
def translation_training():
    encoded, keys, start = encode(ids("source"))
    target = embed(ids("target"))
    rnn = layers.DynamicRNN()
    with rnn.block():
        word = rnn.step_input(target)
        memory = rnn.memory(init=start, need_reorder=True)
        state = decode_step(word, memory, rnn.static_input(encoded), rnn.static_input(keys))
        rnn.update_memory(memory, state)
        rnn.output(layers.fc(state, WORDS, act="softmax"))
    guess = rnn()

    def batch(draws):
        feeds = sentences("source", "target")(draws)
        return {**feeds, "next": draws.ids(feeds["target"].lod, WORDS)}

    return [guess, layers.mean(layers.cross_entropy(guess, ids("next")))], batch


def search(start, step, beam, limit):
    """`step` takes the last words, their scores and the state, and gives the next state."""
    first_ids, first_scores = ids("init_ids", 2), layers.data("init_scores", [1], lod_level=2)
    index, end = layers.zeros([1], "int64", force_cpu=True), counter(limit)
    states, words, scores = (layers.array_write(first, index) for first in (start, first_ids, first_scores))
    going = layers.less_than(index, end)
    with layers.While(going).block():
        last_ids, last_scores = layers.array_read(words, index), layers.array_read(scores, index)
        state = step(embed(last_ids), last_scores, layers.array_read(states, index))
        chances = layers.fc(layers.lod_reset(state, last_scores), WORDS, act="softmax")
        best, candidates = layers.topk(chances, beam)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(last_scores, [-1]), axis=0)
        chosen = layers.beam_search(last_ids, last_scores, candidates, totals, beam, END, level=0)
        layers.increment(index, 1, in_place=True)
        for value, array in zip([state, *chosen], [states, words, scores]):
            layers.array_write(value, index, array)
        alive = layers.logical_not(layers.is_empty(chosen[0]))
        layers.logical_and(layers.less_than(index, end), alive, out=going)
    return list(layers.beam_search_decode(words, scores, beam, END))


def search_batch(draws):
    lod = [range(draws.n + 1)] * 2
    starts = {"init_ids": np.zeros([draws.n, 1], "int64"), "init_scores": np.zeros([draws.n, 1], "float32")}
    return {**sentences("source")(draws), **{name: Ragged(values, lod) for name, values in starts.items()}}


@model(gradients=False, spread=1.5)
def translation_beam_search():
    """The decoder starts from the encoder's last state, and sees no more of it."""
    hidden, _ = layers.dynamic_lstm(layers.fc(embed(ids("source")), 16, act="tanh"), 16)

    def step(word, last_scores, state):
        return layers.fc([layers.sequence_expand(state, last_scores), word], 4, act="tanh")

    return search(layers.sequence_last_step(hidden), step, 2, 7), search_batch


@model(gradients=False, spread=1.5)
def translation_beam_search_attention():
    """Each prefix carries its own copy of the source, which grows and shrinks with the beam."""
    encoded, keys, start = encode(ids("source"))

    def step(word, last_scores, state):
        for carried in (encoded, keys):
            layers.assign(layers.sequence_expand(carried, last_scores), carried)
        return decode_step(word, layers.sequence_expand(state, last_scores), encoded, keys)

    return search(start, step, 3, 6), search_batch


def simple_rnn(rows, **memory_options):
    rnn = layers.DynamicRNN()
    with rnn.block():
        row = rnn.step_input(rows)
        memory = rnn.memory(**memory_options)
        state = layers.fc([row, memory], 3, act="tanh")
        rnn.update_memory(memory, state)
        rnn.output(state)
    return rnn()


@model()
def dynamic_rnn_constant_memory():
    return [simple_rnn(embed(ids("words")), shape=[3], value=0.5)], sentences("words")


@model()
def dynamic_rnn_empty_sequences():
    return [simple_rnn(embed(ids("words")), shape=[3])], sentences("words", low=0)


@model()
def dynamic_rnn_memory_in_rank_order():
    """Without `need_reorder`, row k of the memory goes to the k-th longest sequence."""
    rows = embed(ids("words"))
    return [simple_rnn(rows, init=layers.fc(layers.sequence_pool(rows, "sum"), 3))], sentences("words")


@model()
def dynamic_rnn_two_inputs_and_outputs():
    words, marks = embed(ids("words")), embed(ids("marks"), 3)
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, mark = rnn.step_input(words), rnn.step_input(marks)
        memory = rnn.memory(shape=[3])
        state = layers.fc([word, memory], 3, act="tanh") + mark
        rnn.update_memory(memory, state)
        rnn.output(state, layers.fc(memory, 2))

    def batch(draws):
        lod = draws.lod()
        return {"words": draws.ids(lod, WORDS), "marks": draws.ids(lod, WORDS)}

    return rnn(), batch


@model()
def dynamic_rnn_over_sentences():
    """Each step takes a whole sentence of each document."""
    rows = embed(ids("words", 2))
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence = rnn.step_input(rows)
        memory = rnn.memory(shape=[3])
        state = layers.fc([layers.sequence_pool(sentence, "sum"), memory], 3, act="tanh")
        rnn.update_memory(memory, state)
        rnn.output(state, layers.fc(sentence, 2))
    return rnn(), sentences("words", depth=2)


@model(gradients=False)
def dynamic_rnn_nested():
    rows = embed(ids("words", 2))
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence = rnn.step_input(rows)
        memory = rnn.memory(shape=[3])
        summary = layers.sequence_last_step(simple_rnn(sentence, shape=[3]))
        state = layers.fc([summary, memory], 3, act="tanh")
        rnn.update_memory(memory, state)
        rnn.output(state)
    return [rnn()], sentences("words", depth=2)


def rows_and_count(draws):
    return {"x": draws.floats(draws.n, 3), "count": np.array([draws.seed % 4 + 1], "int64")}


@model()
def while_with_arrays():
    count, index = fluid.data("count", [1], "int64"), counter(0)
    array = layers.array_write(layers.fc(layers.data("x", [3]), 3), index)
    going = layers.less_than(index, count)
    with layers.While(going).block():
        state = layers.fc(layers.array_read(array, index), 3, act="tanh")
        layers.increment(index, 1, in_place=True)
        layers.array_write(state, index, array)
        layers.less_than(index, count, cond=going)
    return [layers.array_read(array, index), layers.array_length(array)], rows_and_count


@model(gradients=False)
def while_loop_to_tensor():
    count = fluid.data("count", [1], "int64")
    array = layers.create_array("float32")

    def body(index, state):
        state = layers.fc(state, 3, act="tanh")
        layers.array_write(state, index, array)
        return layers.increment(index), state

    _, last = layers.while_loop(lambda index, _: index < count, body, [counter(0), layers.data("x", [3]) * 2.0])
    joined = [layers.tensor_array_to_tensor(array, axis=1, use_stack=stack)[0] for stack in (False, True)]
    return [last, *joined], rows_and_count


@model()
def cond():
    hidden = layers.fc(layers.data("x", [3]), 3)
    few = fluid.data("count", [1], "int64") < counter(2)
    chosen = layers.cond(few, lambda: layers.fc(hidden, 2, act="tanh"), lambda: layers.fc(hidden * hidden, 2))
    return [chosen], rows_and_count


@model(gradients=False)
def switch():
    count = fluid.data("count", [1], "int64")
    factor = layers.fill_constant([1], "float32", 0.0)
    with layers.Switch() as branches:
        for bound in (2, 3):
            with branches.case(count < counter(bound)):
                layers.assign(layers.fill_constant([1], "float32", bound / 4), factor)
        with branches.default():
            layers.assign(layers.fill_constant([1], "float32", -1.0), factor)
    return [layers.fc(layers.data("x", [3]), 2) * factor], rows_and_count


@model()
def static_rnn():
    steps = layers.transpose(layers.fc(layers.data("x", [4, 2]), 3, num_flatten_dims=2), [1, 0, 2])
    rnn = layers.StaticRNN()
    with rnn.step():
        row = rnn.step_input(steps)
        memory = rnn.memory(shape=[-1, 3], batch_ref=row)
        state = layers.fc([row, memory], 3, act="tanh")
        rnn.update_memory(memory, state)
        rnn.step_output(state)
    return [rnn()], lambda draws: {"x": draws.floats(draws.n, 4, 2)}


def padded_sentences(draws):
    lengths = draws.lengths()
    return {"words": draws.ints(WORDS, draws.n, lengths.max()), "lengths": lengths}


@model()
def rnn_of_cells():
    rows = fluid.embedding(fluid.data("words", [None, None], "int64"), [WORDS, 4])
    lengths = fluid.data("lengths", [None], "int64")
    rows, last = layers.rnn(layers.GRUCell(3), rows, sequence_length=lengths)
    rows, (hidden, cell) = layers.rnn(layers.LSTMCell(2), rows, sequence_length=lengths, is_reverse=True)
    return [rows, last, hidden, cell], padded_sentences


@model(gradients=False, spread=1.5)
def seq2seq_beam_decoder():
    """Padded beam search, as in PaddleNLP's later translation models."""

    def embed_padded(words):
        return fluid.embedding(words, [WORDS, 4], param_attr="emb")

    def project(rows):
        return layers.fc(rows, WORDS, num_flatten_dims=len(rows.shape) - 1, param_attr="out.w", bias_attr=False)

    source = embed_padded(fluid.data("words", [None, None], "int64"))
    _, start = layers.rnn(layers.GRUCell(3), source, sequence_length=fluid.data("lengths", [None], "int64"))
    decoder = layers.BeamSearchDecoder(layers.GRUCell(3), 0, END, 2, embed_padded, project)
    return [layers.dynamic_decode(decoder, start, max_step_num=5)[0]], padded_sentences


@model()
def crf_tagger_padded():
    """In the manner of PaddleNLP's taggers over ERNIE."""
    words, lengths = fluid.data("words", [None, None], "int64"), fluid.data("lengths", [None], "int64")
    emission = layers.fc(fluid.embedding(words, [WORDS, 4]), 5, num_flatten_dims=2)
    tags, transition = fluid.data("tags", [None, None], "int64"), fluid.ParamAttr(name="crfw")
    cost = layers.mean(layers.linear_chain_crf(emission, tags, transition, lengths))
    path = layers.crf_decoding(emission, transition, length=lengths)

    def batch(draws):
        feeds = padded_sentences(draws)
        return {**feeds, "tags": draws.ints(5, *feeds["words"].shape)}

    return [cost, path, *layers.chunk_eval(path, tags, "IOB", 2, seq_length=lengths)], batch


@model()
def simnet():
    def encode_text(name):
        rows = embed(ids(name), table="emb", padding_idx=0)
        bag = layers.softsign(layers.sequence_pool(rows, "sum"))
        return layers.fc(bag, 5, param_attr="fc.w", bias_attr="fc.b")

    query = encode_text("query")
    good, bad = (layers.cos_sim(query, encode_text(name)) for name in ("good", "bad"))
    margin, zero = (layers.fill_constant_batch_size_like(good, good.shape, "float32", value) for value in (0.3, 0.0))
    loss = layers.reduce_mean(layers.elementwise_max(zero, bad - good + margin))
    return [good, loss], sentences("query", "good", "bad")


@model(combined=True)
def ernie_encoder():
    def project(rows, width=4, act=None):
        return layers.fc(rows, width, num_flatten_dims=2, act=act)

    def normalize(rows):
        dropped = layers.dropout(rows, 0.0, dropout_implementation="upscale_in_train")
        return layers.layer_norm(dropped, begin_norm_axis=2)

    tokens = [embed(fluid.data(name, [None, None, 1], "int64")) for name in ("words", "places")]
    rows = normalize(tokens[0] + tokens[1])
    mask = fluid.data("mask", [None, None, 1])
    bias = layers.scale(layers.matmul(mask, mask, transpose_y=True), 10000.0, -1.0, bias_after_scale=False)
    bias = layers.stack([bias] * 2, axis=1)
    bias.stop_gradient = True
    for _ in range(2):
        q, k, v = (layers.transpose(layers.reshape(project(rows), [0, 0, 2, 2]), [0, 2, 1, 3]) for _ in range(3))
        weights = layers.softmax(layers.matmul(layers.scale(q, 2**-0.5), k, transpose_y=True) + bias)
        mixed = layers.reshape(layers.transpose(layers.matmul(weights, v), [0, 2, 1, 3]), [0, 0, 4])
        rows = normalize(rows + project(mixed))
        rows = normalize(rows + project(project(rows, 8, "gelu")))
    pooled = layers.fc(layers.reshape(layers.slice(rows, [1], [0], [1]), [-1, 4]), 4, act="tanh")

    def batch(draws):
        lengths = draws.lengths(low=2)
        places = np.tile(np.arange(lengths.max()), [draws.n, 1])[..., None]
        mask = (places < lengths[:, None, None]).astype("float32")
        return {"words": draws.ints(WORDS, *places.shape), "places": places, "mask": mask}

    return [layers.fc(pooled, 3, act="softmax")], batch
