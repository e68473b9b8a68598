"""The `lodc` command on Paddle's models."""

import json
import os
import resource
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from support import SOURCE, ProgramTest, write

SHARED = os.environ.get("LODC_SHARED")


def within_one_gigabyte():
    # The sanitizers reserve far more than that before they start.
    if "sanitize" not in os.environ["LODC_PROGRAMS"]:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


class PaddleThree(ProgramTest):
    def setUp(self):
        super().setUp()
        tests = SOURCE / "tests/paddle"
        subprocess.run(
            [sys.executable, "-B", tests / "unpack.py", tests / "recordings/jit_models.tar.xz", "."], check=True
        )
        os.chdir("mlp/3.3")
        self.program = Path("model/net.json").read_text()

    def refused(self, program, *parts):
        write("model/net.json", program)
        self.mentions(self.call("lodc", "shapes", "model", status=1, preexec_fn=within_one_gigabyte).stderr, *parts)

    def test_every_command(self):
        self.assertEqual(self.lodc_json("shapes model --json")["vars"]["x"]["shape"][0], "x.rows")
        self.mentions(self.lodc("dot model/net"), "digraph", "linear_0.w_0")
        self.mentions(self.lodc("plan model/net.json"), "matmul")
        self.mentions(self.lodc("backward model --loss fetch_name_0"), "linear_0.w_0@GRAD")
        self.lodc("convert model -o own.lodm")
        self.lodc("convert model -o own.lodc")
        write("model/net.json", "\ufeff" + json.dumps(json.loads(self.program), indent=1).replace("\n", "\r\n"))
        for model in ("model", "own.lodm", "own.lodc --weights model/net.pdiparams"):
            self.lodc(f"run {model} --feed feed0.npz -o out.npz")
            assert_allclose(np.load("out.npz")["fetch_name_0"], np.load("out0.npz")["fetch_name_0"], atol=1e-5)

    def test_an_output_may_have_the_name_of_a_feed(self):
        program = json.loads(self.program.replace("fetch_name_0", "x"))
        ops = program["program"]["regions"][0]["blocks"][0]["ops"]
        again = json.loads(json.dumps(ops[-1]).replace('"x"', '"echo"'))
        again["I"][0]["%"] = next(op for op in ops if op["#"] == "1.data")["O"][0]["%"]
        again["O"][0]["%"] = 999
        ops.append(again)
        write("model/net.json", json.dumps(program))
        self.lodc("run model --feed feed0.npz -o out.npz")
        assert_allclose(np.load("out.npz")["x"], np.load("out0.npz")["fetch_name_0"], atol=1e-5)
        assert_allclose(np.load("out.npz")["echo"], np.load("feed0.npz")["x"])

    def test_parameters_are_needed_only_to_run(self):
        self.lodc("convert model -o weights.npz")
        os.remove("model/net.pdiparams")
        for command in ("shapes model", "dot model", "plan model", "run model --weights weights.npz --feed feed0.npz"):
            self.assertTrue(self.lodc(command))
        self.fails("run model --feed feed0.npz", "its parameters are missing", "net.pdiparams")

    def test_a_result_does_not_replace_the_model(self):
        for output in ("model/net.json", "model/net.pdiparams"):
            self.fails(f"run model/net --feed feed0.npz -o {output}", "is an input of this command")

    def test_bad_programs(self):
        self.refused(self.program[:-20], "net.json", "parse error")
        self.refused(self.program.replace('"version":4', '"version":99'), "format version 99")
        self.refused(self.program.replace("1.softmax", "1.nms").replace("1.add", "1.lerp"), "pd_op.lerp", "pd_op.nms")
        self.refused(self.program.replace('"I":[{"%":', '"I":[{"%":9'), "is used before it is made")
        self.refused('{"base_code":[' + "{}," * 10_000_000 + "{}]}", "than the limit")
        self.refused('{"base_code":' + "[" * 1_000_000 + "]" * 1_000_000 + "}", "net.json")


@unittest.skipUnless(SHARED, "LODC_SHARED is not set")
class RealPaddleModels(ProgramTest):
    def test_shapes_and_graphs(self):
        folders = sorted(Path(SHARED, "models").iterdir())
        self.assertTrue(folders)
        for folder in folders:
            self.assertTrue(self.lodc_json(f"shapes {folder} --json")["vars"])
            self.mentions(self.lodc(f"dot {folder}"), "digraph")

    def test_the_feed_settles_a_rank(self):
        shutil.copytree(Path(SHARED, "models/mtcnn_pnet"), "pnet")
        for side, shape in ((12, (3, 2)), (16, (3, 2, 3, 3))):
            np.savez("feed.npz", x=np.zeros((3, 3, side, side), np.float32))
            self.lodc("run pnet --feed feed.npz -o out.npz")
            self.assertEqual(np.load("out.npz")["save_infer_model/scale_0.tmp_29"].shape, shape)
