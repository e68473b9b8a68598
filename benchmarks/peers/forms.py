"""The ways in which a peer may arrange a batch. None of this is timed."""

import functools
from typing import NamedTuple

import numpy as np
import workloads as w


class Form(NamedTuple):
    style: str
    groups: int = 1

    def __str__(self) -> str:
        return self.style if self.groups == 1 else f"{self.style} in {self.groups} groups"


def grouped(case: w.Case, style: str) -> list[Form]:
    """With each number of length-sorted groups that is worth trying: they cut padding and add calls."""
    no_padding = case.mode == "latency" or len(set(case.lengths)) == 1
    return [Form(style, groups) for groups in ((1,) if no_padding else (1, 2, 4))]


def split(batch: w.Batch, groups: int) -> list[w.Batch]:
    """Sort by longest sentence and cut, with fewer examples in the longer groups."""
    if groups == 1:
        return [batch]

    def longest(document: w.Document) -> int:
        return max(len(sentence.words) for sentence in document)

    ordered = sorted(batch, key=longest)
    if groups == 2 and longest(ordered[-1]) > 8 * longest(ordered[-2]):
        return [ordered[:-1], ordered[-1:]]
    cuts = sorted({len(batch) * eighths // 8 for eighths in {2: (0, 6, 8), 4: (0, 3, 5, 7, 8)}[groups]})
    return [ordered[begin:end] for begin, end in zip(cuts, cuts[1:])]


def parts_of(case: w.Case, form: Form) -> list[list[w.Batch]]:
    return [split(batch, form.groups) for batch in w.batches(case)]


def distinct_windows(batch: w.Batch) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids, and each token's three taps as rows of their projection [3 * ids]; -1 past a sentence's end."""
    sentences = [sentence.words for sentence in w.sentences_of(batch)]
    ids = np.unique(np.concatenate(sentences))
    places = (np.pad(np.searchsorted(ids, words), 1, constant_values=-1) for words in sentences)
    windows = np.concatenate([np.lib.stride_tricks.sliding_window_view(each, 3) for each in places])
    return ids, np.where(windows < 0, -1, 3 * windows + np.arange(3))


@functools.cache
def random_table(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((w.VOCAB, width), np.float32)
