"""The real models under $LODC_SHARED/models. Their feeds, and the weights that some lack, are made again from seeds
each time, so that a recording holds only results. It needs no Paddle."""

import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np

from tensors import Draws, Ragged, offsets

KNOWN_SENTENCES = [
    [4851, 2493, 3270, 576, 2193, 7932, 5168, 2897, 997, 1316],
    [43, 32, 34, 3270, 610, 764, 5160, 4853, 1090, 6671, 2400, 1007],
]


def houses(draws):
    return {"x": draws.floats(draws.n, 13)}


def sentences(words):
    return lambda draws: {"words": draws.ids(draws.lod(end=16), words)}


def known_sentences(_):
    return {"words": Ragged(np.concatenate(KNOWN_SENTENCES)[:, None], [offsets(list(map(len, KNOWN_SENTENCES)))])}


def padded_sentences(draws):
    lengths = draws.lengths(end=8)
    return {"token_ids": draws.ints(58224, draws.n, lengths.max()), "length": lengths}


def images(name, size, most=2):
    """Each has waves and a brightness of its own: a deep network sees all white noise alike."""

    def batch(draws):
        count = min(draws.n, most)
        height, width = size(draws) if callable(size) else size
        down, across, light = draws.floats(3, count, 3, 1, 1, low=-1, high=1)
        waves = np.arange(height)[:, None] * down + np.arange(width) * across
        return {name: (waves % 2 - 1 + light + draws.floats(count, 3, height, width) / 8).astype("float32")}

    return batch


def any_size(low, end):
    return lambda draws: (draws.number(low, end), draws.number(low, end))


# The folder, the program's file, and a function from Draws to feeds.
MODELS = {
    "fit_a_line_2018": ("fit_a_line_2018", "__model__", houses),
    "uci_housing": ("uci_housing", "__model__", houses),
    "lac_seg": ("lac_seg", "__model__", sentences(8224)),
    "lac_seg_known_answer": ("lac_seg", "__model__", known_sentences),
    "rumor_lstm": ("rumor_lstm", "__model__", sentences(4410)),
    "lite_simple": ("lite_simple", "model.pdmodel", images("image", (224, 224))),
    "mtcnn_pnet_one_window": ("mtcnn_pnet", "PNet.pdmodel", images("x", (12, 12), 1)),
    "mtcnn_pnet_windows": ("mtcnn_pnet", "PNet.pdmodel", images("x", (12, 12), 4)),
    "mtcnn_pnet_one_image": ("mtcnn_pnet", "PNet.pdmodel", images("x", any_size(15, 28), 1)),
    "mtcnn_pnet_images": ("mtcnn_pnet", "PNet.pdmodel", images("x", any_size(15, 22), 3)),
    "ppocr_cls": ("ppocr_cls", "inference.pdmodel", images("x", (32, 100))),
    "lac_2x_rnn": ("lac_2x_rnn", "inference.pdmodel", padded_sentences),
    "pir_cls": ("pir_cls", "inference.json", images("x", (80, 160))),
    "slanet_while": ("slanet_while", "inference.pdmodel", images("x", any_size(33, 70))),
}


def source_of(name):
    folder, program, _ = MODELS[name]
    return Path(os.environ["LODC_SHARED"]) / "models" / folder / program


def feeds_of(name, seed):
    return MODELS[name][2](Draws(name, seed))


def random_weight(name, shape, gain):
    """`gain` is that of the filters, and is chosen so that the signal neither dies out nor saturates."""
    values = Draws(name, 0).state.uniform(-1, 1, shape)
    if re.match(r"batch_norm.*\.w_[02]", name):  # a scale or a variance
        return 1 + values / 4
    if name.startswith("batch_norm"):  # wide shifts keep hard_swish off its flat middle, where signals die
        return values * 1.5
    if len(shape) == 1:
        return values / 8
    if len(shape) == 4:
        return values * gain * (3 / np.prod(shape[1:])) ** 0.5
    return values if name.startswith("embedding") else values * (6 / min(shape[0], 256)) ** 0.5


def tensor_record(values):
    """A float tensor in Paddle's format."""
    description = b"\x08\x05"
    for size in values.shape:
        groups = [size >> shift & 0x7F for shift in range(0, size.bit_length(), 7)]
        description += bytes([0x10, *(group | 0x80 for group in groups[:-1]), groups[-1]])
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + values.astype("<f4").tobytes()


def install(name, folder, weights=None, gain=1):
    """Copies a model. `weights` has the shape of each parameter, if it comes with none. Returns the program's path."""
    source = source_of(name)
    folder.mkdir(exist_ok=True)
    for path in source.parent.iterdir():
        shutil.copyfile(path, folder / path.name)
    if weights:
        records = (tensor_record(random_weight(key, weights[key], gain)) for key in sorted(weights))
        (folder / source.name).with_suffix(".pdiparams").write_bytes(b"".join(records))
    return folder / source.name
