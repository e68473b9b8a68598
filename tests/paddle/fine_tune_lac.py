"""fine_tune_lac.py LAC_SEG_FOLDER: under Paddle 1.8, takes the steps of examples/retrain_lac.cc and prints the losses.

Its output is recordings/lac_losses.txt.
"""

import sys

import numpy as np
import paddle.fluid as fluid

from recording import run
from tensors import Ragged, offsets


def minstd_rand():
    state = 1
    while True:
        state = state * 48271 % 2147483647
        yield state


def draw_batch(random):
    words, tags = [], []
    for _ in range(16):
        words.append([1000 + next(random) % 30 for _ in range(4 + next(random) % 12)])
        ends = [word % 3 == 0 for word in words[-1][:-1]] + [True]
        tags.append([[[1, 2], [0, 3]][starts][stops] for starts, stops in zip([True, *ends], ends)])
    lod = [offsets(list(map(len, words)))]
    return {"words": Ragged(np.concatenate(words)[:, None], lod), "tags": Ragged(np.concatenate(tags)[:, None], lod)}


def main(folder):
    """A loaded program has no Parameters to optimise, so this builds the network again and loads the weights."""
    layers = fluid.layers
    rows = layers.embedding(fluid.data("words", [-1, 1], "int64", 1), [8224, 96], param_attr="word_emb")
    for _ in range(2):
        rows = layers.concat(
            [layers.dynamic_gru(layers.fc(rows, 288), 96, is_reverse=back) for back in (False, True)], 1
        )
    loss = layers.mean(layers.linear_chain_crf(layers.fc(rows, 4), fluid.data("tags", [-1, 1], "int64", 1), "crfw"))
    fluid.optimizer.Momentum(0.005, 0.9).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    fluid.io.load_params(executor, folder)

    random = minstd_rand()
    draw_batch(random)  # the example's test batch
    for _ in range(40):
        print(f"{run(fluid.default_main_program(), draw_batch(random), [loss])[0].values.item():.6f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
