"""The examples of sequence models."""

import os
import re
import unittest
from pathlib import Path

import numpy as np
from support import SOURCE, ProgramTest, write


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


@unittest.skipUnless(os.environ.get("LODC_SHARED"), "LODC_SHARED is not set")
class RetrainLac(ProgramTest):
    def test_it_follows_paddles_losses_and_writes_a_model_for_paddle(self):
        case = Path("cases/lac")
        case.mkdir(parents=True)
        output = self.call("retrain_lac", Path(os.environ["LODC_SHARED"]) / "models/lac_seg", case / "model").stdout
        losses = np.array(re.findall(r"loss ([\d.]+)", output), float)
        np.testing.assert_allclose(losses, np.loadtxt(SOURCE / "tests/paddle/recordings/lac_losses.txt"), 1e-4, 1e-4)
        self.assertGreater(accuracy(output), 99)

        words = np.array([1000, 1001, 1002, 1005, 1003, 1008, 1004, 1007])[:, None]
        np.savez(case / "feed.npz", **{"words": words, "words.lod0": [0, 4, 8]})
        self.lodc(f"run {case}/model --feed {case}/feed.npz -o {case}/out.npz")
        name = "save_infer_model/scale_0"
        self.assertEqual(np.load(case / "out.npz")[name].ravel().tolist(), [0, 1, 2, 3, 0, 2, 0, 2])
        write(case / "names.txt", "words\n" + name)
        write(case / "predictor", "")
        for python in filter(None, os.environ.get("LODC_PADDLE", "").split(":")):
            self.call(python, "-B", SOURCE / "tests/paddle/export_check.py", "cases")
