"""The examples of sequence models."""

import os
import re
import unittest
from pathlib import Path

from support import ProgramTest


def accuracy(output):
    return float(re.search(r"test accuracy ([\d.]+)%", output)[1])


class Genres(ProgramTest):
    """A third of the made-up examples are of each genre."""

    def test_documents(self):
        self.assertGreater(accuracy(self.call("documents").stdout), 80)

    def test_transformer(self):
        self.assertGreater(accuracy(self.call("transformer").stdout), 80)


class Tagger(ProgramTest):
    def test_it_learns_made_up_data(self):
        self.assertGreater(accuracy(self.call("tagger").stdout), 99)


@unittest.skipUnless(os.environ.get("LODC_SHARED"), "LODC_SHARED is not set")
class TaggerOnEnglishWebTreebank(ProgramTest):
    def test_it_is_within_a_point_of_pytorch(self):
        pytorch = 86.81  # from benchmarks/peers/torch_tagger.py
        output = self.call("tagger", Path(os.environ["LODC_SHARED"]) / "data/ewt").stdout
        self.assertAlmostEqual(accuracy(output), pytorch, delta=1)


class Seq2seq(ProgramTest):
    def test_it_trains_and_decodes_a_few_strings(self):
        output = self.call("seq2seq", "64").stdout
        losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]
        self.assertLess(losses[-1], losses[0])
        self.mentions(output, "on 6 held-out strings")

    def test_bad_arguments(self):
        self.mentions(self.call("seq2seq", "many", status=1).stderr, "STRINGS must be", "many")
