"""`lodc export`, and the example that runs its output on a Cortex-M."""

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from support import SOURCE, ProgramTest, write

EXAMPLE = SOURCE / "examples/cortex_m"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300, **options).stdout


class ExportCommand(ProgramTest):
    def setUp(self):
        super().setUp()
        shutil.copy(EXAMPLE / "tagger.lodc", ".")

    def test_bounds(self):
        report = self.lodc("export tagger.lodc --max words.0=8 words.0.count=3 --fetch hidden -o out")
        self.mentions(report, "arena: ", "words.rows <= 24")
        self.mentions(Path("out/model.h").read_text(), "#define MODEL_MAX_WORDS_ROWS 24", "} hidden;")

    def test_mistakes_write_nothing(self):
        self.fails("export tagger.lodc -o out", "state a maximum for", "words.rows")
        self.fails("export tagger.lodc --max word.rows=3 -o out", "did you mean words.rows")
        self.fails("export tagger.lodc --max words.rows=3 -o tagger.lodc", "not a folder")
        for bound in ["words.rows", "words.rows=-1", "words.rows=many"]:
            self.call("lodc", "export", "tagger.lodc", "--max", bound, "-o", "out", status=2)
        self.assertEqual(os.listdir(), ["tagger.lodc"])


@unittest.skipUnless(shutil.which("arm-none-eabi-g++") and shutil.which("qemu-system-arm"), "needs Arm's tools")
class CortexM(ProgramTest):
    def test_tagger(self):
        path = os.environ["LODC_PROGRAMS"] + os.pathsep + os.environ["PATH"]
        lines = output_of("bash", EXAMPLE / "run", "out", env={**os.environ, "PATH": path}).splitlines()
        one, refused, several, last = (json.loads(line) for line in lines if line.startswith("{"))
        for batch, lengths in [(one, [64]), (several, [9, 0, 31, 1, 23])]:
            self.assertEqual([len(words) for words in batch["words"]], lengths)
            write("feed.json", json.dumps({"words": batch["words"]}))
            shutil.copy(EXAMPLE / "tagger.lodc", ".")
            host = self.lodc_json("run tagger.lodc --feed feed.json")["tags"]
            self.assertEqual(batch["tags"], [[tag for (tag,) in sequence] for sequence in host])
        self.assertGreater(len(set(one["tags"][0])), 8)
        self.assertEqual(refused, {"error": "words.rows is 65, but its bound is 64"})

        text, data, bss = map(int, output_of("arm-none-eabi-size", "out/tagger.elf").splitlines()[1].split()[:3])
        weights = 4 * (200 * 16 + 2 * 16 * 48 + 48 + 16 * 17 + 17 + 19 * 17)
        print(f"code {text - weights}, RAM {data + bss}, stack used {last['stack']}")
        self.assertLessEqual(text - weights, 64_000)
        self.assertLessEqual(data + bss, 32_000)  # with the stack's 4,096
        self.assertLess(last["stack"], 4096)
        symbols = output_of("arm-none-eabi-nm", "out/tagger.elf")
        self.assertIn("tagger_run", symbols)
        self.assertNotRegex(symbols, "malloc|_sbrk|_Zn[wa]|__cxa_|_Unwind|_ZTI")
