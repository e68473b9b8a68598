"""Each command of `lodc`, against values worked out with NumPy."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import SOURCE, ProgramTest, write

MODEL = """\
feed words: i64[words.rows] over words.0
feed bias: f32[n, 2]
param table: f32[3, 2] = assign_value(values=[1, 2, 3, 4, 5, 6])
vectors = lookup_table_v2(table, words)
text = sequence_pool(vectors, pooltype="SUM")
shifted = elementwise_add(text, bias)
squares = square(shifted)
loss = reduce_sum(squares, reduce_all=true)
"""
FEED = {"words": [[0, 1], [], [1]], "bias": [[1, 0], [0, 2], [-1, -1]]}
TABLE = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
COUNTS = np.array([np.bincount(ids, minlength=3) for ids in FEED["words"]])
SHIFTED = COUNTS @ TABLE + FEED["bias"]
LOSS = [(SHIFTED**2).sum()]

COUNTER = """\
feed x: f32[1]
param total: f32[1] = fill_constant(value=10)
total = elementwise_add(total, x)
return total
"""


def write_safetensors(name, **arrays):
    header, data = {}, b""
    for key, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[key] = {"dtype": f"F{array.itemsize * 8}", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    write(name, len(text).to_bytes(8, "little") + text + data)


def set_up(test):
    ProgramTest.setUp(test)
    write("m.lodc", MODEL)
    write("f.json", json.dumps(FEED))


class ConvertForPaddle(ProgramTest):
    def test_each_layout_runs_as_the_source_does(self):
        write("net.lodc", "feed x: f32[x.rows, 2]  param w: f32[2] = fill_constant(value=3)  y = elementwise_mul(x, w)")
        write("feed.json", '{"x": [[1, 2]]}')
        for output in ("net.pdmodel", "one/", "other/__model__"):
            self.lodc(f"convert net.lodc -o {output}")
            self.assertEqual(self.lodc_json(f"run {output} --feed feed.json"), {"y": [[3, 6]]})
        self.assertEqual(sorted(path.name for path in Path("one").iterdir()), ["__model__", "w"])

    def test_an_op_that_paddle_lacks_is_named(self):
        write("net.lodc", "feed x: f32[x.rows] over x.0\ny = sequence_cumsum(x)")
        self.fails("convert net.lodc -o out/", "net.lodc:2: sequence_cumsum: Paddle has no such op")
        self.assertFalse(Path("out").exists())


class Usage(ProgramTest):
    setUp = set_up

    def test_help_and_version(self):
        self.mentions(self.lodc("--help"), "shapes", "backward", "run", "plan", "dot", "report", "ops", "convert")
        self.mentions(self.lodc("run --help"), "--feed", "--plugin")
        self.assertRegex(self.lodc("--version"), r"^lodc \d+\.\d+\.\d+\n$")

    def test_bad_usage_exits_with_2(self):
        for line in [
            "",
            "frobnicate m.lodc",
            "shapes",
            "shapes m.lodc --nonsense",
            "shapes m.lodc extra",
            "shapes m.lodc --shape bias",
            "shapes m.lodc --shape bias=3,x",
            "shapes m.lodc --shape bias=-3,2",
            "shapes m.lodc --shape bias=99999999999999999999,2",
            "shapes m.lodc ops",
            "backward m.lodc",
            "run m.lodc --threads 0",
            "run m.lodc -O9",
            "convert m.lodc out.txt",
        ]:
            with self.subTest(line):
                result = self.call("lodc", *line.split(), status=2)
                self.assertEqual(result.stdout, "")
                self.assertNotEqual(result.stderr, "")

    def test_an_unknown_command_is_named(self):
        self.mentions(self.call("lodc", "shape", "m.lodc", status=2).stderr, "shape is not a command", "shapes")

    def test_every_command_reports_a_bad_model(self):
        write("bad.lodc", "feed a: f32[2, 3]\nfeed b: f32[4, 5]\nc = matmul(a, b)\n")
        write("empty.lodc", "")
        for line in [
            "shapes {}",
            "backward {} --loss c",
            "run {}",
            "plan {}",
            "dot {}",
            "report {} -o out.html",
            "convert {} out.lodm",
        ]:
            with self.subTest(line):
                self.fails(line.format("bad.lodc"), "bad.lodc:3", "matmul", "f32[2, 3]", "f32[4, 5]")
                self.fails(line.format("absent.lodc"), "absent.lodc", "No such file")
        self.fails("shapes empty.lodc", "empty.lodc", "is empty")
        self.fails("shapes .", "it has no Paddle program")
        self.assertFalse(Path("out.lodm").exists())


class Shapes(ProgramTest):
    setUp = set_up

    def test_text(self):
        self.mentions(self.lodc("shapes m.lodc"), "vectors: f32[words.rows, 2] over words.0\n", "loss: f32[1]\n")

    def test_json(self):
        found = self.lodc_json("shapes m.lodc --json")["vars"]
        self.assertEqual(list(found), ["words", "bias", "table", "vectors", "text", "shifted", "squares", "loss"])
        self.assertEqual(found["vectors"], {"dtype": "f32", "shape": ["words.rows", 2], "lod": ["words.0"]})
        self.assertEqual(found["text"], {"dtype": "f32", "shape": ["words.0.count", 2], "lod": []})

    def test_pinned_shape(self):
        self.assertEqual(self.lodc_json("shapes m.lodc --json --shape words=7")["vars"]["vectors"]["shape"], [7, 2])
        self.fails("shapes m.lodc --shape bias=3,5", "bias", "f32[n, 2]", "[3, 5]")
        self.fails("shapes m.lodc --shape table=3,2", "table is not a feed")
        self.fails("run m.lodc --feed f.json --shape words=7", "words", "i64[7]")

    def test_model_from_a_pipe(self):
        self.assertEqual(self.lodc("shapes /dev/stdin", input=MODEL), self.lodc("shapes m.lodc"))


class Backward(ProgramTest):
    setUp = set_up

    def test_dump_names_each_forward_op_and_line(self):
        text = self.lodc("backward m.lodc --loss loss")
        self.assertRegex(text, r"= scale\(.*scale=2\)  backward of square at m.lodc:7\n")
        self.assertRegex(text, r"table@GRAD: f32\[3, 2\] = .* backward of lookup_table_v2 at m.lodc:4\n")
        self.assertEqual(self.lodc("backward m.lodc --loss loss"), text)

    def test_saved_gradients_run(self):
        self.assertEqual(self.lodc("backward m.lodc --loss loss -o g.lodc"), "")
        for level in ["-O0", "-O2"]:
            found = self.lodc_json(f"run g.lodc --feed f.json {level}")
            self.assertEqual(list(found), ["loss", "table@GRAD"])
            assert_allclose(found["table@GRAD"], COUNTS.T @ (2 * SHIFTED))

    def test_with_respect_to_a_feed(self):
        self.lodc("backward m.lodc --loss loss --wrt bias -o g.lodc")
        found = self.lodc_json("run g.lodc --feed f.json")
        self.assertEqual(list(found), ["bias@GRAD", "loss"])
        assert_allclose(found["bias@GRAD"], 2 * SHIFTED)

    def test_weights_stay_with_the_model(self):
        write_safetensors("w.safetensors", table=-TABLE)
        self.lodc("backward m.lodc --loss loss --weights w.safetensors -o g.lodm")
        found = self.lodc_json("run g.lodm --feed f.json")
        assert_allclose(found["table@GRAD"], COUNTS.T @ (2 * (COUNTS @ -TABLE + FEED["bias"])))

    def test_a_blocked_parameter_is_reported(self):
        write("m.lodc", "param w: f32[1] = fill_constant()\nheld = stop_gradient(w)\nloss = square(held)\n")
        self.mentions(self.call("lodc", "backward", "m.lodc", "--loss", "loss").stderr, "w", "stop_gradient")

    def test_bad_names(self):
        self.fails("backward m.lodc --loss los", "los")
        self.fails("backward m.lodc --loss loss --wrt tabel", "tabel")
        self.fails("backward m.lodc --loss words", "words")


class Run(ProgramTest):
    setUp = set_up

    def test_default_outputs(self):
        for flags in ["", "-O0", "--threads 2", "--check-finite", "--disable-pass fuse_pointwise"]:
            self.assertEqual(self.lodc_json(f"run m.lodc --feed f.json {flags}"), {"loss": LOSS})

    def test_any_variable_can_be_fetched(self):
        found = self.lodc_json("run m.lodc --feed f.json --fetch vectors --fetch table --fetch words")
        vectors = [TABLE[ids].tolist() for ids in FEED["words"]]
        self.assertEqual(found, {"vectors": vectors, "table": TABLE.tolist(), "words": FEED["words"]})
        self.fails("run m.lodc --feed f.json --fetch vector", "vector")

    def test_output_files(self):
        self.assertEqual(self.lodc("run m.lodc --feed f.json -o out.json"), "")
        self.assertEqual(json.loads(Path("out.json").read_text()), {"loss": LOSS})
        self.lodc("run m.lodc --feed f.json --fetch vectors -o out.npz")
        with np.load("out.npz") as found:
            self.assertEqual(sorted(found), ["vectors", "vectors.lod0"])
            assert_array_equal(found["vectors"], TABLE[[0, 1, 1]], strict=True)
            assert_array_equal(found["vectors.lod0"], np.array([0, 2, 2, 3]), strict=True)
        self.fails("run m.lodc --feed f.json -o absent/out.npz", "absent/out.npz", "No such file")

    def test_an_output_never_replaces_an_input(self):
        self.lodc("convert m.lodc m.lodm")
        before = Path("m.lodm").read_bytes()
        self.fails("run m.lodm --feed f.json -o m.lodm", "m.lodm", "is an input")
        self.fails("dot m.lodm -o ./m.lodm", "m.lodm", "is an input")
        self.fails("report m.lodm -o m.lodm", "m.lodm", "is an input")
        self.fails("run m.lodm --feed f.json -o f.json", "f.json", "is an input")
        self.fails("run m.lodc --feed f.json --save m.lodc", "m.lodc", "is an input")
        self.assertEqual(Path("m.lodm").read_bytes(), before)

    def test_profile(self):
        result = self.call("lodc", *"run m.lodc --feed f.json --profile trace.json".split())
        self.assertEqual(json.loads(result.stdout), {"loss": LOSS})
        self.mentions(result.stderr, "m.lodc:5: segment_reduce", "mean of 1 runs")
        events = json.loads(Path("trace.json").read_text())["traceEvents"]
        self.assertEqual([event["name"] for event in events[:2]], ["checked_index", "segment_reduce"])

    def test_too_many_empty_lists_for_json(self):
        write("e.lodc", "y = fill_constant(shape=[3000000000000, 0])")
        self.fails("run e.lodc", "y", "too large for JSON")

    def test_bad_feeds(self):
        for feed, parts in [
            ({"words": FEED["words"]}, ["bias", "missing"]),
            (FEED | {"extra": [1]}, ["extra", "no such feed"]),
            (FEED | {"words": [[0, 3], [], [1]]}, ["m.lodc:4", "lookup_table_v2", "3"]),
            (FEED | {"words": [[0], [1]]}, ["m.lodc:6", "words.0.count = 2", "n = 3"]),
            (FEED | {"bias": [[1, 2, 3]] * 3}, ["bias", "f32[n, 2]", "f32[3, 3]"]),
        ]:
            with self.subTest(feed):
                write("bad.json", json.dumps(feed))
                self.fails("run m.lodc --feed bad.json -o out.npz", *parts)
                self.assertFalse(Path("out.npz").exists())

    def test_check_finite(self):
        write("log.lodc", "feed x: f32[n]\ny = log(x)\nz = exp(y)\n")
        write("x.json", '{"x": [1, -1]}')
        self.assertEqual(self.lodc_json("run log.lodc --feed x.json"), {"z": [1, "nan"]})
        self.fails("run log.lodc --feed x.json --check-finite", "log.lodc:2", "NaN at element 1")

    def test_updates_are_kept_only_by_save(self):
        write("c.lodc", COUNTER)
        write("x.json", '{"x": [1]}')
        self.assertEqual(self.lodc_json("run c.lodc --feed x.json --save c.lodm"), {"total": [11]})
        self.assertEqual(self.lodc_json("run c.lodm --feed x.json"), {"total": [12]})
        self.assertEqual(self.lodc_json("run c.lodm --feed x.json --save c.lodm"), {"total": [12]})
        self.assertEqual(self.lodc_json("run c.lodm --fetch total#0"), {"total#0": [12]})

    def test_inference_switches_dropout_off(self):
        write("d.lodc", "feed x: f32[n]\ny, mask = dropout(x, dropout_prob=0.25)\nreturn y\n")
        write("x.json", json.dumps({"x": [4] * 64}))
        self.assertEqual(set(self.lodc_json("run d.lodc --feed x.json")["y"]), {0, 4})
        self.assertEqual(set(self.lodc_json("run d.lodc --feed x.json --inference")["y"]), {3})

    def test_weights_from_npz(self):
        np.savez("w.npz", table=np.asfortranarray(TABLE * 2, np.float64))
        found = self.lodc_json("run m.lodc --weights w.npz --fetch table")
        self.assertEqual(found, {"table": (TABLE * 2).tolist()})

    def test_weights(self):
        for dtype in [np.float16, np.float32, np.float64]:
            write_safetensors("w.safetensors", table=(TABLE / 2).astype(dtype))
            found = self.lodc_json("run m.lodc --weights w.safetensors --fetch table")
            assert_array_equal(found["table"], TABLE / 2)
        write_safetensors("w.safetensors", table=TABLE[:2])
        self.fails("shapes m.lodc --weights w.safetensors", "table", "f32[3, 2]", "f32[2, 2]")
        write_safetensors("w.safetensors", other=TABLE)
        self.fails("shapes m.lodc --weights w.safetensors", "not in the file: table", "not in the program: other")


class Plan(ProgramTest):
    setUp = set_up

    def test_calls_buffers_and_cost(self):
        tuned = self.lodc("plan m.lodc")
        self.mentions(tuned, "stage 0", "check ", "fused_map{elementwise_add, square}", "feed words", "operations")
        plain = self.lodc("plan m.lodc -O0")
        self.assertNotIn("fused_map", plain)
        self.assertLess(tuned.count("  call "), plain.count("  call "))
        self.assertNotIn("fused_map", self.lodc("plan m.lodc --disable-pass fuse_pointwise"))
        self.fails("plan m.lodc --disable-pass lower", "cannot be switched off")

    def test_a_dump_is_a_program(self):
        for name in ["prune", "expand", "fuse_pointwise", "schedule"]:
            write("dump.lodc", self.lodc(f"plan m.lodc --dump-after {name}"))
            self.assertEqual(self.lodc_json("run dump.lodc --feed f.json"), {"loss": LOSS})
        self.fails("plan m.lodc --dump-after fuse", "fuse_pointwise")

    def test_the_docs_list_every_pass(self):
        passes = re.findall(r"^// after (\w+)$", self.lodc("plan m.lodc --dump-after all"), re.MULTILINE)
        listed = re.findall(r"^\| `(\w+)`", (SOURCE / "docs/architecture.md").read_text(), re.MULTILINE)
        self.assertEqual(listed, passes, "update the table in docs/architecture.md")


class Ops(ProgramTest):
    def test_the_reference_is_current(self):
        current = self.lodc("ops") == (SOURCE / "docs/ops.md").read_text()
        self.assertTrue(current, "run: build/bin/lodc ops > docs/ops.md")

    def test_chosen_ops(self):
        text = self.lodc("ops sum square")
        self.assertEqual(re.findall("^### (.*)", text, re.MULTILINE), ["sum", "square"])
        self.mentions(text, "input `X`", "`Out` may overwrite `X`")
        self.fails("ops sqare", "sqare", "square")


class Convert(ProgramTest):
    setUp = set_up

    def test_text_to_model_and_back(self):
        self.lodc("convert m.lodc a.lodc")
        self.lodc("convert a.lodc a.lodm")
        self.lodc("convert a.lodm -o b.lodc")
        self.assertEqual(Path("a.lodc").read_text(), Path("b.lodc").read_text())
        self.assertEqual(self.lodc_json("run a.lodm --feed f.json"), {"loss": LOSS})

    def test_weights(self):
        self.lodc("convert m.lodc w.npz")
        with np.load("w.npz") as found:
            assert_array_equal(found["table"], TABLE, strict=True)
        self.lodc("convert m.lodc w.safetensors")
        data = Path("w.safetensors").read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        entry = {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]}
        self.assertEqual((json.loads(data[8:start]), data[start:]), ({"table": entry}, TABLE.tobytes()))
        self.fails("run w.safetensors", "weights but no program")

    def test_inference_keeps_only_what_is_needed(self):
        self.lodc("convert m.lodc a.lodm --inference --fetch text")
        self.assertEqual(list(self.lodc_json("shapes a.lodm --json")["vars"]), ["words", "table", "vectors", "text"])

    def test_a_model_is_not_replaced_by_a_part_of_itself(self):
        self.lodc("convert m.lodc a.lodm")
        os.rename("a.lodm", "a.safetensors")
        self.fails("convert a.safetensors a.safetensors", "a.safetensors")
        self.assertEqual(self.lodc_json("run a.safetensors --feed f.json"), {"loss": LOSS})


class Plugin(ProgramTest):
    def setUp(self):
        super().setUp()
        shutil.copy(os.environ["LODC_TEST_PLUGIN"], "p.so")
        write("m.lodc", "feed x: f32[n]\ny = cube(x)\nz = relu(y)\n")
        write("f.json", '{"x": [2, -3]}')

    def test_its_op(self):
        self.fails("shapes m.lodc", "m.lodc:2", "cube")
        self.mentions(self.lodc("--plugin p.so ops"), "From plugins", "### cube")
        self.lodc("backward m.lodc --plugin p.so --loss y --wrt x -o g.lodc")
        found = self.lodc_json("run g.lodc --plugin p.so --feed f.json --fetch y --fetch x@GRAD")
        self.assertEqual(found, {"y": [8, -27], "x@GRAD": [12, 27]})

    def test_its_pass(self):
        run = "run m.lodc --plugin p.so --feed f.json"
        self.assertEqual(self.lodc_json(run), {"z": [8, -27]})
        self.assertEqual(self.lodc_json(f"{run} --disable-pass drop_relu"), {"z": [8, 0]})
        self.assertEqual(self.lodc_json(f"{run} -O0"), {"z": [8, 0]})
        self.assertNotIn("= relu", self.lodc("plan m.lodc --plugin p.so --dump-after drop_relu"))

    def test_bad_plugins(self):
        self.fails("ops --plugin absent.so", "absent.so")
        self.fails("ops --plugin m.lodc", "m.lodc")
        self.fails("ops --plugin p.so --plugin p.so", "cube")
