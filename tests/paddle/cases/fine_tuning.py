"""Training in Paddle 1.8, for fine_tune_test.cc. `model` is saved for inference before the first step, and the folder
`persistables` after the last."""

from recording import RELEASE, base, case, fresh_program, run
from tensors import offsets

CASES = {}
fluid = base
layers = base.layers if RELEASE == "1.8" else None


def train(recording, main, feed, scores, optimizer, batch):
    """Each batch has the loss of one step, and the last one also the scores of the trained model."""
    inference = main.clone(for_test=True)
    loss = layers.mean(layers.softmax_with_cross_entropy(scores, fluid.data("label", [-1, 1], "int64")))
    optimizer.minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    fluid.default_startup_program().random_seed = 1
    executor.run(fluid.default_startup_program())
    outputs = fluid.io.save_inference_model(str(recording.model), [feed], [scores], executor, inference)
    recording.describe(recording.model / "__model__", outputs, recording.model)
    draws = recording.weights()
    for step in range(5):
        feeds = {feed: batch(draws), "label": draws.ints(3, 4, 1)}
        results = {"loss": run(main, feeds, [loss])[0]}
        if step == 4:
            results["scores"] = run(inference, {feed: feeds[feed]}, [scores.name])[0]
        recording.add_batch(feeds, results)
    fluid.io.save_persistables(executor, str(recording.folder / "persistables"), main)


@case(CASES, "1.8")
def shared_batch_norm(recording):
    with fresh_program() as main:
        maps = layers.batch_norm(layers.conv2d(fluid.data("images", [-1, 2, 6, 6]), 3, 3, padding=1), act="relu")
        shared = {"param_attr": "w", "bias_attr": "b", "moving_mean_name": "mean", "moving_variance_name": "variance"}
        for _ in range(2):
            maps = layers.batch_norm(layers.conv2d(maps, 3, 3, bias_attr=False), act="tanh", momentum=0.7, **shared)
        scores = layers.fc(layers.pool2d(maps, 2, "avg"), 3, name="scores")
        train(recording, main, "images", scores, fluid.optimizer.Momentum(0.05, 0.9), lambda d: d.floats(4, 2, 6, 6))


@case(CASES, "1.8")
def named_as_in_lodc(recording):
    with fresh_program() as main:
        rows = layers.embedding(fluid.data("words", [-1, 1], "int64", 1), [9, 4], param_attr="table.w")
        projected = layers.fc(rows, 12, param_attr="lstm.w", bias_attr=False)
        hidden, _ = layers.dynamic_lstm(projected, 12, None, None, "lstm.recurrent", "lstm.b", use_peepholes=False)
        scores = layers.fc(layers.sequence_pool(hidden, "last"), 3, param_attr="out.w", bias_attr="out.b")
        train(recording, main, "words", scores, fluid.optimizer.Adam(0.1), lambda d: d.ids([offsets(d.lengths(4))], 9))
