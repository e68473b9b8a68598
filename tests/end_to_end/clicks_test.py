"""examples/clicks."""

import re

from support import ProgramTest


class MadeUpLogs(ProgramTest):
    def test_it_learns_and_skips_a_bad_batch(self):
        output = self.call("clicks", "50").stdout
        self.assertEqual(re.findall(r"batch +(\d+) skipped: the gradient of (\S+)", output), [("30", "table.w")])
        areas = [float(area) for area in re.findall(r"AUC ([\d.]+)", output)]
        self.assertEqual(len(areas), 5)
        self.assertGreater(areas[-1], max(0.75, areas[0]))

    def test_bad_arguments(self):
        self.mentions(self.call("clicks", "many", status=1).stderr, "number of batches")
