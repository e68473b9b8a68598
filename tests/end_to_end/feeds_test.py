"""Feeds as NumPy and people write them, read by `lodc run` and given back."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from support import ProgramTest, write

VALUES = np.arange(-12, 12).reshape(2, 3, 4)


def declare(feed_type):
    write("m.lodc", f"feed x: {feed_type}\nreturn x\n")


class Npz(ProgramTest):
    def echo(self, arrays, save=np.savez):
        save("in.npz", **arrays)
        self.lodc("run m.lodc --feed in.npz -o out.npz")
        with np.load("out.npz") as found:
            return dict(found)

    def refuses(self, arrays, *parts):
        np.savez("in.npz", **arrays)
        self.fails("run m.lodc --feed in.npz", "in.npz", *parts)

    def test_each_type_comes_back_the_same(self):
        for name, dtype in {"f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "bool": "?"}.items():
            for shape in [(), (0,), (5,), (2, 0, 3), (2, 3, 4)]:
                with self.subTest(name=name, shape=shape):
                    declare(f"{name}{list(shape)}")
                    array = np.resize(VALUES, shape).astype(dtype)
                    assert_array_equal(self.echo({"x": array})["x"], array, strict=True)

    def test_layouts(self):
        declare("f32[a, b, c]")
        for save in [np.savez, np.savez_compressed]:
            for dtype in ["<f4", ">f4", ">f8", "<f2", ">f2", "i1", ">i2", "<i4", ">i8"]:
                with self.subTest(save=save.__name__, dtype=dtype):
                    found = self.echo({"x": VALUES.astype(dtype, order="F" if dtype[0] == ">" else "C")}, save)
                    assert_array_equal(found["x"], VALUES.astype("f4"), strict=True)

    def test_ids_of_any_type_that_holds_them(self):
        declare("i64[n]")
        for dtype in ["u1", "u2", "u4", "u8", "i4", "f8"]:
            assert_array_equal(self.echo({"x": np.array([0, 255], dtype)})["x"], np.array([0, 255]), strict=True)
        self.refuses({"x": [1, 2.5]}, "x", "2.5")
        self.refuses({"x": [np.nan]}, "x", "nan")
        self.refuses({"x": np.array([2**63], "u8")}, "x", str(2**63))

    def test_a_float_too_large_for_its_feed(self):
        declare("f32[n]")
        self.refuses({"x": [1, 1e300]}, "x", "f32 cannot hold", "1e+300")
        assert_array_equal(self.echo({"x": [np.inf, np.nan, 1e-300]})["x"], [np.inf, np.nan, 0])

    def test_later_versions_of_npy(self):
        declare("i64[a, b, c]")
        for version in [(2, 0), (3, 0)]:
            member = io.BytesIO()
            np.lib.format.write_array(member, VALUES, version)
            with zipfile.ZipFile("in.npz", "w") as archive:
                archive.writestr("x.npy", member.getvalue())
            self.assertEqual(self.lodc_json("run m.lodc --feed in.npz"), {"x": VALUES.tolist()})

    def test_nested_levels(self):
        declare("i64[n] over (documents, sentences)")
        arrays = {"x": [7, 8, 9], "x.lod0": np.array([0, 2, 2, 3], "i4"), "x.lod1": [0, 2, 2, 3]}
        found = self.echo(arrays)
        self.assertEqual(sorted(found), sorted(arrays))
        for name, array in arrays.items():
            assert_array_equal(found[name], np.array(array, "i8"), strict=True)
        self.assertEqual(self.lodc_json("run m.lodc --feed in.npz"), {"x": [[[7, 8], []], [], [[9]]]})

    def test_bad_offsets(self):
        declare("i64[n] over level")
        for offsets in [[1, 3], [0, 2], [0, 4], [0, 2, 1, 3], [0, -1, 3], [], [[0, 3]], [0, 1.5, 3]]:
            with self.subTest(offsets):
                self.refuses({"x": [7, 8, 9], "x.lod0": offsets}, "x")
        self.refuses({"x": [7, 8, 9], "x.lod1": [0, 3]}, "x.lod0")
        self.refuses({"x": [7, 8, 9]}, "x.lod0")

    def test_arrays_that_are_not_numbers(self):
        declare("i64[n] over level")
        self.refuses({"x": np.array([[1], [2, 3]], object)}, "Python objects", "lod0")
        self.refuses({"x": ["a"]}, "<U1")
        self.refuses({"x": [1j]}, "c16")
        self.refuses({"x": np.zeros(1, "i4,f4")}, "its type")
        self.refuses({"x": np.zeros([1] * 9)}, "8")

    def test_a_bare_array(self):
        declare("i64[n]")
        np.save("x.npy", [1])
        self.fails("run m.lodc --feed x.npy", "x.npy", "numpy.savez")


class Json(ProgramTest):
    def echo(self, text):
        write("in.json", text)
        return self.lodc_json("run m.lodc --feed in.json")["x"]

    def refuses(self, text, *parts):
        write("in.json", text)
        self.fails("run m.lodc --feed in.json", "in.json", *parts)

    def test_values_come_back_the_same(self):
        for feed_type, value in [
            ("f32[]", 1.5),
            ("f32[n]", ["nan", "inf", "-inf", 0.1]),
            ("f64[n]", [0.1, 1e-310, 1.7976931348623157e308]),
            ("i64[n]", [2**63 - 1, -(2**63), 2**53 + 1]),
            ("bool[n, 2]", [[True, False]]),
            ("f32[n, 2]", []),
            ("f32[n, 2] over a", [[], []]),
            ("i32[n, 2] over (a, b)", [[[[1, 2], [3, 4]], []], [], [[[5, 6]]]]),
        ]:
            with self.subTest(feed_type):
                declare(feed_type)
                self.assertEqual(self.echo(json.dumps({"x": value})), value)

    def test_a_last_axis_of_1_may_be_left_out(self):
        declare("i64[n, 1] over a")
        self.assertEqual(self.echo('{"x": [[1, 2], [[3]]]}'), [[[1], [2]], [[3]]])

    def test_files_from_windows(self):
        write("m.lodc", "\ufeff// caf\u00e9\r\nfeed x: i64[n] over a\r\nreturn x\r\n")
        self.assertEqual(self.echo('\ufeff{\r\n\t"x": [[1.0, 2e1]]\r\n}\r\n'), [[1, 20]])
        self.refuses('{"x": [[1]]}'.encode("utf-16"), "UTF-8")
        write("m.lodc", "\ufefffeed x: i64[n]\r\n\r\ny = nonsense(x)\r\n")
        self.fails("shapes m.lodc", "m.lodc:3:5")
        write("m.lodc", "feed x: i64[n]".encode("utf-16"))
        self.fails("shapes m.lodc", "m.lodc", "UTF-8")

    def test_mistakes_name_their_place(self):
        declare("i32[n, 2] over a")
        self.refuses('{"x": [[[1, 2]], [[3, 4], [5]]]}', "at [1][1]", "1 items")
        self.refuses('{"x": [[[1, 2.5]]]}', "at [0][0][1]", "2.5")
        self.refuses('{"x": [[[1, 2147483648]]]}', "2147483648")
        self.refuses('{"x": [[[1, null]]]}', "null")
        self.refuses('{"x": [[[1, "2"]]]}', "string")
        self.refuses('{"x": [[1, 2]]}', "at [0][0]", "expected a list")
        self.refuses('{"x": [],\n "x": []}', "repeated")
        self.refuses('{"x": [\n[1,]]}', "line 2")
        self.refuses('{"x": []}\0{"x": [[[1, 2]]]}', "zero byte")
        self.refuses("[[1]]", "object")
        self.refuses("")

    def test_what_python_writes_for_missing_numbers(self):
        declare("f32[n]")
        for text, advice in (("NaN", 'write "nan"'), ("-Infinity", '"-inf"'), ('"N/A"', 'not the string "N/A"')):
            write("in.json", f'{{"x": [1, {text}]}}')
            self.fails("run m.lodc --feed in.json", advice)

    def test_numbers_that_a_feed_cannot_hold(self):
        declare("f32[n]")
        self.refuses('{"x": [1e39]}', "at [0]", "f32 cannot hold")
        declare("i64[n]")
        self.refuses('{"x": [9223372036854775808]}', "i64 cannot hold")
        self.refuses('{"x": [-9223372036854775809]}', "at [0]")
        self.refuses('{"x": [9007199254740993.0]}', "at [0]", "decimal point")

    def test_nesting_is_limited(self):
        declare("f32[n]")
        self.refuses('{"x": ' + "[" * 100_000, "nested deeper")
        write("m.lodc", "feed x: f32[" + "(" * 100_000)
        self.fails("shapes m.lodc", "m.lodc:1", "nested deeper")

    def test_output_serves_as_a_feed(self):
        declare("f32[n, 1] over a")
        write("in.json", '{"x": [[0.1, "nan"], [], [3.4028235e38]]}')
        self.lodc("run m.lodc --feed in.json -o out.json")
        self.assertEqual(self.lodc("run m.lodc --feed out.json"), Path("out.json").read_text())
