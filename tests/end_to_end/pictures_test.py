"""`lodc dot` and `lodc report`. The SVG is read as XML, and the page in a real browser."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path
from xml.etree import ElementTree

from support import ProgramTest, write

try:
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
except ImportError:
    webdriver = None

needs_graphviz = unittest.skipUnless(shutil.which("dot"), "Graphviz is not installed")

TRAINING = """\
feed words: i64[words.rows] over words.0
param table.w: f32[5, 16] = uniform_random()
param fc.w: f32[16, 4] = uniform_random()
vectors = lookup_table_v2(table.w, words)
text = sequence_pool(vectors, pooltype="SUM")
scores = matmul(text, fc.w)
bent = tanh(scores)
squares = square(bent)
loss = reduce_sum(squares, reduce_all=true)
"""
UPDATE = """\
rate = fill_constant(shape=[1], value=0.1) update of SGD
fc.w = sgd(fc.w, fc.w@GRAD, rate) update of SGD
return loss
"""

# Each name, and how it must read.
HOSTILE = {
    name: name.decode()
    for name in [
        b'a"]; b [image="x"] \'',
        b"\\N \\G \\n \\\\ \\",
        b"& &lt; &#60; &nbsp; &x;",
        b"<script>document.title='hit'</script>",
        b"</script><!-- <img src=x onerror=alert(1)>",
        b"]]> --> </title></svg> {{data}}",
        b'<g id="n0"> \xe6\x96\x87 \xf0\x9f\x99\x82',
        b"]",
    ]
} | {
    b"line\nbreak\x00\x1b\x7f": r"line\x0abreak\x00\x1b\x7f",
    b"\xff\xc3(\xed\xa0\x80\xef\xbf\xbf\xc0\xaf": r"\xff\xc3(\xed\xa0\x80\xef\xbf\xbf\xc0\xaf",
}


def quoted(name):
    return '"' + "".join(f"\\x{byte:02x}" for byte in name) + '"'


def write_hostile_model():
    """Each name is a feed and its extent, and ends a parameter, a result and a source file."""
    lines = []
    for name in HOSTILE:
        feed, weight, result = (quoted(start + name) for start in (b"", b"w", b"y"))
        lines += [
            f"feed {feed}: f32[{feed}]",
            f"param {weight}: f32[1] = fill_constant()",
            f"{result} = elementwise_mul({feed}, {weight}) at {quoted(b'f' + name)}:1",
            f"{quoted(b'z' + name)} = square({result})",
        ]
    write("hostile.lodc", "\n".join(lines))


def write_training_model(test):
    write("forward.lodc", TRAINING)
    write("m.lodc", re.sub("^return.*", lambda _: UPDATE, test.lodc("backward forward.lodc --loss loss"), flags=re.M))


def write_chain(layers):
    lines = ["feed x: f32[n, 2]"]
    for layer in layers:
        lines += [f"param {layer}: f32[2, 2]", f"x = matmul(x, {layer})", "x = relu(x)"]
    write("chain.lodc", "\n".join(lines))


class Dot(ProgramTest):
    def test_it_prints_or_writes_dot(self):
        write("m.lodc", TRAINING)
        text = self.lodc("dot m.lodc", env=os.environ | {"PATH": ""})
        self.assertRegex(text, r"\Adigraph")
        self.assertEqual(text.count("shape=box"), 6)
        self.assertEqual(text.count("->"), 7)
        self.lodc("dot m.lodc -o m.dot")
        self.assertEqual(Path("m.dot").read_text(), text)
        self.call("lodc", "dot", "m.lodc", "--inference", status=2)

    def test_without_graphviz(self):
        write("m.lodc", TRAINING)
        bare = os.environ | {"PATH": os.getcwd()}
        self.mentions(self.call("lodc", "dot", "m.lodc", "-o", "m.svg", status=1, env=bare).stderr, "install graphviz")
        warning = self.call("lodc", "report", "m.lodc", "-o", "m.html", env=bare).stderr
        self.assertEqual(warning.count("warning:"), 1)
        self.mentions(Path("m.html").read_text(), "install graphviz", "vectors")
        write("dot", "#!/bin/sh\necho out of ink >&2\nexit 1\n")
        Path("dot").chmod(0o755)
        self.mentions(self.call("lodc", "dot", "m.lodc", "-o", "m.svg", status=1, env=bare).stderr, "out of ink")
        self.assertFalse(Path("m.svg").exists())


@needs_graphviz
class Svg(ProgramTest):
    def draw(self, line):
        self.lodc(f"dot {line} -o out.svg")
        self.svg = ElementTree.parse("out.svg").getroot()

    def labels(self, kind):
        """The lines of text of each group with these classes."""
        groups = [g for g in self.svg.findall(".//{*}g") if set(kind.split()) <= set(g.get("class", "").split())]
        return [[text.text.lstrip("\xa0") for text in group.findall(".//{*}text")] for group in groups]

    def titles(self, kind):
        return [lines[0] for lines in self.labels(kind)]

    def test_roles_and_types(self):
        write_training_model(self)
        self.draw("m.lodc")
        forward = ["lookup_table_v2", "sequence_pool", "matmul", "tanh", "square", "reduce_sum"]
        self.assertCountEqual(self.titles("node forward"), forward)
        self.assertIn(["matmul", "for matmul", "fc.w: f32[16, 4]"], self.labels("node backward"))
        self.assertCountEqual(self.labels("node update"), [["fill_constant"], ["sgd", "updates fc.w"]])
        self.assertIn(["vectors", "f32[words.rows, 16] over words.0"], self.labels("edge"))
        legend = [text.text.strip() for text in self.svg.findall("./{*}g/{*}text")]
        self.assertEqual(legend, ["forward", "backward", "update", "feed or output"])
        for element in self.svg.iter():  # so that pictures can share a page
            self.assertIsNone(element.get("id"))
            self.assertFalse(element.tag.endswith("style"))

    def test_fused_regions_and_bodies_are_boxes(self):
        write(
            "m.lodc",
            """feed c: bool[1]
            feed x: f32[n]
            y = cond(c, [x], if_true={ (a: f32[n]) b = exp(a) d = tanh(b) return d },
                             if_false={ (a: f32[n]) b = square(a) return b })""",
        )
        self.draw("m.lodc")
        self.assertCountEqual(self.titles("cluster"), ["cond", "if_true", "if_false"])
        self.draw("m.lodc --compiled")
        self.assertCountEqual(self.titles("cluster body"), ["cond", "if_true", "if_false"])
        self.assertEqual(self.titles("cluster fused"), ["fused_map"])
        self.assertCountEqual(self.titles("node"), ["c", "x", "in", "exp", "tanh", "square", "out", "y"])
        self.draw("m.lodc --compiled -O0")
        self.assertEqual(self.titles("cluster fused"), [])

    def test_prepared_values_are_not_ops(self):
        write("m.lodc", "feed x: f32[n, 2]\nparam w: f32[4]\nv = view(w, shape=[2, 2])\ny = matmul(x, v)")
        self.draw("m.lodc --compiled")
        self.assertEqual(self.labels("node forward"), [["packed_matmul", "from w"]])

    def test_folding_by_layer(self):
        write_training_model(self)
        self.draw("m.lodc --fold")
        layers = [["table", "lookup_table_v2, sequence_pool"], ["fc", "matmul, tanh, square, reduce_sum"]]
        self.assertCountEqual(self.labels("node forward"), layers)
        self.assertCountEqual(self.titles("node backward"), ["table", "fc"])
        self.assertEqual(self.titles("node update"), ["update"])

    def test_parallel_layers_are_not_stacked(self):
        sides = [f"param rnn.{side}.w: f32[2, 2]\n{side} = matmul(x, rnn.{side}.w)" for side in ("left", "right")]
        write("m.lodc", "\n".join(["feed x: f32[n, 2]", *sides, "both = concat([left, right], axis=1)"]))
        self.draw("m.lodc --fold")
        self.assertCountEqual(self.titles("node forward"), ["rnn.left", "rnn.right", "rnn.both"])

    def test_an_edge_between_layers_counts_its_values(self):
        write(
            "m.lodc",
            """feed x: f32[n]
            param a.w: f32[1]
            param b.w: f32[1]
            p = elementwise_mul(x, a.w)
            q = exp(p)
            r = elementwise_mul(p, b.w)
            s = elementwise_add(r, q)
            t = elementwise_add(r, s)""",
        )
        self.draw("m.lodc --fold")
        self.assertIn(["p", "f32[n] and 1 more"], self.labels("edge"))

    def test_a_reader_of_many_layers_gives_their_count(self):
        towers = [f"param t{k}.w: f32[2, 2]\ny{k} = matmul(x, t{k}.w)" for k in range(13)]
        total = f"total = sum([{', '.join(f'y{k}' for k in range(13))}])"
        write("m.lodc", "\n".join(["feed x: f32[n, 2]", *towers, total]))
        self.draw("m.lodc --fold")
        self.assertIn(["total", "sum", "reads 13 layers"], self.labels("node forward"))
        self.assertEqual(len(self.labels("edge")), 13 + 1 + 1)

    def test_large_programs_fold_themselves(self):
        for pattern in ["block_{}.{}.w", "conv{}_{}_weights"]:
            write_chain(pattern.format(k, part) for k in range(20) for part in ("expand", "mix", "shrink"))
            self.draw("chain.lodc")
            stem = pattern.split("{")[0]
            self.assertCountEqual(
                self.labels("node forward"), [[f"{stem}{k}", "matmul ×3, relu ×3"] for k in range(20)]
            )
        self.draw("chain.lodc --no-fold")
        self.assertEqual(len(self.titles("node forward")), 120)

    def test_layers_with_unrelated_names_join_their_neighbours(self):
        write_chain(f"fc_{k}.w_0" for k in range(1800))
        self.draw("chain.lodc")
        self.assertCountEqual(self.titles("node forward"), [f"fc_{k} … fc_{k + 49}" for k in range(0, 1800, 50)])
        self.fails("dot chain.lodc --no-fold -o out.svg", "3602 nodes", "fold it")

    def test_names_stay_text(self):
        write_hostile_model()
        self.draw("hostile.lodc")
        tooltips = [title.text for title in self.svg.findall(".//{*}title")]
        for name in HOSTILE.values():
            self.assertIn(name, self.titles("node terminal"))
            self.assertIn(["elementwise_mul", f"w{name}: f32[1]"], self.labels("node"))
            self.assertIn(f"y{name}", self.titles("edge"))
            file = "f" + name.split(r"\x00")[0]  # no path holds a zero byte
            self.assertTrue(any(text.startswith(f"{file}:1: elementwise_mul\nreads {name}\n") for text in tooltips))
        for flags in ["", "--fold", "--compiled"]:
            self.draw(f"hostile.lodc {flags}")
            tags = {element.tag.split("}")[1] for element in self.svg.iter()}
            self.assertLessEqual(tags, {"svg", "g", "title", "text", "path", "polygon", "ellipse"})


@needs_graphviz
@unittest.skipUnless(webdriver and shutil.which("chromedriver"), "it needs Chromium, chromedriver and Selenium")
class Page(ProgramTest):
    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in [
            "headless",
            "disable-dev-shm-usage",
            "window-size=1300,900",
            "host-resolver-rules=MAP * ~NOTFOUND",
        ]:
            options.add_argument("--" + flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root without it
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        """A script error shows here, and so does any attempt to load something, which the page's policy refuses."""
        self.assertEqual(self.browser.get_log("browser"), [])

    def open(self, *arguments):
        self.call("lodc", "report", *arguments, "-o", "report.html")
        self.browser.get(Path("report.html").resolve().as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.browser.execute_script(script, selector)

    def rows(self, section):
        return self.each(f"{section} tbody tr", "[...e.cells].map((cell) => cell.textContent)")

    def test_graph(self):
        write_training_model(self)
        self.open("m.lodc")
        node = self.find("#canvas .node")
        before = node.rect
        webdriver.ActionChains(self.browser).drag_and_drop_by_offset(self.find("#canvas"), 40, -30).perform()
        self.assertAlmostEqual(node.rect["x"] - before["x"], 40, delta=1)
        self.assertAlmostEqual(node.rect["y"] - before["y"], -30, delta=1)
        self.find("#zoom-in").click()
        self.assertGreater(node.rect["width"], 1.3 * before["width"])

        self.find("#search").send_keys("SGD")
        self.assertEqual(self.each("#canvas .match > text:first-of-type"), ["fill_constant", "sgd"])
        self.find("#search").send_keys("\n")
        self.assertEqual(self.find("#found").text, "2 of 2")
        self.assertIn("gives fc.w", self.find("#chosen").text)
        canvas, match = self.find("#canvas").rect, self.each("#canvas .match", "e")[1].rect
        self.assertAlmostEqual(match["y"] + match["height"] / 2, canvas["y"] + canvas["height"] / 2, delta=2)

        self.assertEqual(self.each("#canvas .fused"), [])
        self.find("#views button:last-child").click()
        self.assertNotEqual(self.each("#canvas .fused"), [])

    def test_figures_without_a_feed_or_weights(self):
        write("m.lodc", re.sub(r" = uniform_random\(\)", "", TRAINING))
        self.open("m.lodc")
        self.mentions(self.find("#sizes").text, "nominal", "words.rows = 384", "words.0.count = 32")
        self.assertIn("144parameters", self.each("#summary > div"))
        self.assertEqual(self.rows("#profile"), [])
        self.assertEqual(len(self.rows("#variables")), 9)
        self.find("#filter").send_keys("over words.0")
        vectors = ["vectors", "f32[words.rows, 16] over words.0", "forward", "lookup_table_v2", "m.lodc:4"]
        self.assertEqual(self.rows("#variables")[1:], [vectors])
        self.find("#variables tbody tr:last-child a").click()
        self.assertEqual(self.each("#canvas .match > text:first-of-type"), ["lookup_table_v2", "sequence_pool"])

    def test_figures_for_a_feed(self):
        write_training_model(self)
        write("f.json", json.dumps({"words": [[0, 1, 2], [], [3, 4, 0, 1], [2]]}))
        self.open("m.lodc", "--feed", "f.json", "--disable-pass", "fuse_epilogues")
        self.mentions(self.find("#sizes").text, "the feed's", "words.rows = 8", "words.0.count = 4")
        product = next(row for row in self.rows("#cost") if row[2] == "scores")
        self.assertEqual(product[3], str(2 * 4 * 16 * 4))
        self.assertTrue(all(row[3].endswith("s") for row in self.rows("#profile")))
        self.find("#profile th").click()
        self.assertEqual([int(row[0]) for row in self.rows("#profile")], [*reversed(range(len(self.rows("#cost"))))])

        self.assertTrue(any(text.startswith("text\n256 B at") for text in self.each("#buffers title")))
        boxes = self.each("#buffers rect", "['x', 'y', 'width', 'height'].map((name) => +e.getAttribute(name))")
        self.assertGreater(len(boxes), 3)
        for index, a in enumerate(boxes):
            for b in boxes[:index]:
                shared = [min(a[k] + a[k + 2], b[k] + b[k + 2]) - max(a[k], b[k]) for k in (0, 1)]
                self.assertLess(min(shared), 1e-6, "two buffers share memory while both are live")

    def test_names_stay_text(self):
        write_hostile_model()
        title = "<img src=x onerror=alert(1)> \"&amp;'.lodc"
        Path("hostile.lodc").rename(title)
        self.open(title)
        self.assertEqual([self.browser.title, self.find("h1").text], [title, title])
        for name in HOSTILE.values():
            self.assertIn(name, self.each("#variables td"))
            self.assertIn(name, self.each("#canvas text"))
            self.assertIn(f"z{name}", self.each("#cost td"))
            self.assertTrue(any(text.startswith(f"z{name}\n") for text in self.each("#buffers title")))
        self.find("#search").send_keys("y</script>")
        self.assertIn("gives y</script><!-- <img", self.find("#chosen").text)
        self.assertEqual(self.each("script, img, image", "e.tagName"), ["SCRIPT", "SCRIPT"])
