"""`write_cases.py FAMILY [WORD]` writes the cases of cases/FAMILY.py whose call holds WORD, for run_cases.cc.

`write_cases.py --list` prints the ops that have a case.
"""

import importlib
import sys
import zlib
from pathlib import Path

from harness import BATCHES, Batch


def cases_of(family, batches):
    module = importlib.import_module(f"cases.{family}")
    for name, function in vars(module).items():
        for batch in batches if name.startswith("case_") else ():
            for case in function(Batch(batch, zlib.crc32(f"{name} {batch}".encode()))):
                yield batch, case


def main(family, word=""):
    if family == "--list":
        files = (Path(__file__).parent / "cases").glob("*.py")
        print("\n".join({case.op for file in files for _, case in cases_of(file.stem, ["flat"])}))
        return
    for batch, case in cases_of(family, BATCHES):
        if word in case.call:
            case.write(batch, sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])
