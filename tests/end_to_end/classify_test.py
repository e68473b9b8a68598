"""examples/classify."""

import os
import re
import unittest
from pathlib import Path

from support import ProgramTest


def margin(output):
    """How far the test accuracy is above the majority class, in points."""
    accuracy, majority = re.search(r"test accuracy ([\d.]+)%, majority class ([\d.]+)%", output).groups()
    return float(accuracy) - float(majority)


class MadeUpData(ProgramTest):
    def test_it_prints_trains_and_saves(self):
        output = self.call("classify").stdout
        self.mentions(output, "f32[words.rows, 64] over words.0", "backward of sequence_pool", "epoch  6/6")
        self.mentions(output, "it predicts the same")
        self.assertGreater(margin(output), 50)
        self.assertEqual(self.lodc_json("shapes classifier.lodm --json")["vars"]["scores"]["shape"][1], 3)

    def test_bad_arguments(self):
        self.mentions(self.call("classify", "absent", status=1).stderr, "absent/en_ewt-ud-dev.conllu")
        self.mentions(self.call("classify", "--help", status=2).stderr, "usage")


@unittest.skipUnless(os.environ.get("LODC_SHARED"), "LODC_SHARED is not set")
class EnglishWebTreebank(ProgramTest):
    def test_it_beats_the_majority_class(self):
        output = self.call("classify", Path(os.environ["LODC_SHARED"]) / "data/ewt", "genres.lodm").stdout
        self.assertGreaterEqual(margin(output), 15)
        self.mentions(output, "saved to genres.lodm; reloaded, it predicts the same")
