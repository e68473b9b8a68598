"""Runs the built programs, which LODC_PROGRAMS holds, in a temporary folder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def call(self, program, *arguments, status=0, **options):
        command = [Path(os.environ["LODC_PROGRAMS"]) / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def lodc(self, line, **options):
        """What a command that succeeds quietly prints."""
        result = self.call("lodc", *line.split(), **options)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def lodc_json(self, line, **options):
        return json.loads(self.lodc(line, **options))

    def fails(self, line, *parts):
        """The command exits with 1 and one message, which holds each of the parts."""
        result = self.call("lodc", *line.split(), status=1)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, r"\Alodc: error: ")  # a sanitizer's report also exits with 1
        self.assertEqual(result.stderr.count("error:") - result.stderr.count("parse error:"), 1)
        self.mentions(result.stderr, *parts)

    def mentions(self, text, *parts):
        for part in parts:
            self.assertIn(part, text)


def write(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
