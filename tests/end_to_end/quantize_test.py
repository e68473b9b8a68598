"""`lodc quantize`, and the other commands on what it writes."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from support import SOURCE, ProgramTest, write

SHARED = os.environ.get("LODC_SHARED")
MODEL = """
feed words: i64[words.rows] over words.0
param table: f32[9, 8] = gaussian_random()
param w: f32[8, 6] = gaussian_random()
vectors = lookup_table_v2(table, words)
scores = matmul(vectors, w)
return scores
"""


class Quantize(ProgramTest):
    def setUp(self):
        super().setUp()
        write("model.lodc", MODEL)
        write("a.json", '{"words": [[1, 2], []]}')
        write("b.json", '{"words": [[8]]}')

    def test_every_command_takes_the_result(self):
        self.mentions(self.lodc("quantize model.lodc --calibrate a.json b.json -o small.lodm"), "table.int8", "scores")
        self.assertEqual(self.lodc_json("shapes small.lodm --json")["vars"]["w.int8"]["dtype"], "i8")
        self.mentions(self.lodc("plan small.lodm"), "quantized_matmul")
        self.mentions(self.lodc("dot small.lodm"), "take_quantized_rows")
        self.lodc("report small.lodm --feed a.json -o report.html")
        wanted = self.lodc_json("run small.lodm --feed a.json")
        self.lodc("convert small.lodm -o small.lodc")
        for weights in ("weights.npz", "weights.safetensors"):
            self.lodc(f"convert small.lodm -o {weights}")
            self.assertEqual(self.lodc_json(f"run small.lodc --weights {weights} --feed a.json -O0"), wanted)
        self.assertEqual(np.load("weights.npz")["w.int8"].dtype, np.int8)
        self.fails("convert small.lodm -o paddle/", "cannot be written for Paddle")

    def test_a_failure_writes_nothing(self):
        write("bad.json", '{"words": [[9]]}')
        self.fails("quantize model.lodc --calibrate a.json bad.json -o small.lodm", "calibration batch 1", "the id 9")
        self.fails("quantize model.lodc --calibrate a.json --keep nothing -o small.lodm", "cannot keep nothing")
        for output in ("model.lodc", "b.json"):
            self.fails(f"quantize model.lodc --calibrate a.json b.json -o {output}", "is an input of this command")
        self.call("lodc", "quantize", "model.lodc", "-o", "small.lodm", status=2)
        self.assertFalse(Path("small.lodm").exists())


class QuantizePaddleModels(ProgramTest):
    def test_results_stay_near_what_paddle_computed(self):
        tests = SOURCE / "tests/paddle"
        subprocess.run(
            [sys.executable, "-B", tests / "unpack.py", tests / "recordings/jit_models.tar.xz", "."], check=True
        )
        for case in ("cnn/2.6", "lstm_deep/3.3", "transformer_encoder/2.6"):
            with self.subTest(case):
                self.lodc(f"quantize {case}/model --calibrate {case}/feed0.npz -o small.lodm")
                self.lodc(f"run small.lodm --feed {case}/feed1.npz -o out.npz")
                found, wanted = np.load("out.npz"), np.load(f"{case}/out1.npz")
                self.assertTrue(found.files)
                for name in found:
                    self.assertLess(np.linalg.norm(found[name] - wanted[name]), 0.03 * np.linalg.norm(wanted[name]))


@unittest.skipUnless(SHARED, "LODC_SHARED is not set")
class QuantizeRealModels(ProgramTest):
    def test_the_segmenter_keeps_its_known_answer(self):
        write("typical.json", '{"words": [[43, 32, 34, 3270, 610, 764, 5160, 4853, 1090, 6671, 2400, 1007]]}')
        write("feed.json", '{"words": [[4851, 2493, 3270, 576, 2193, 7932, 5168, 2897, 997, 1316]]}')
        report = self.lodc(f"quantize {SHARED}/models/lac_seg --calibrate typical.json -o small.lodm")
        self.assertGreater(float(re.search(r"([0-9.]+) times smaller", report)[1]), 3.5)
        (tags,) = self.lodc_json("run small.lodm --feed feed.json").values()
        self.assertEqual(np.ravel(tags).tolist(), [0, 2, 3, 0, 2, 0, 1, 2, 0, 2])

    def test_shapes_are_pinned_only_if_a_rank_needs_it(self):
        line = f"quantize {SHARED}/models/mtcnn_pnet --calibrate feed.npz -o small.lodm"
        for side, other_side, shape in ((12, 12, (3, 2)), (16, 18, (3, 2, 4, 4))):
            np.savez("feed.npz", x=np.ones((3, 3, side, side), np.float32))
            self.assertEqual("takes only those of feed.npz" in self.call("lodc", *line.split()).stderr, side == 12)
            np.savez("feed.npz", x=np.ones((3, 3, other_side, other_side), np.float32))
            self.lodc("run small.lodm --feed feed.npz -o out.npz")
            self.assertEqual(np.load("out.npz")["save_infer_model/scale_0.tmp_29"].shape, shape)
