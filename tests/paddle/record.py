"""Records what real PaddlePaddle computes, for recordings_test.cc to replay.

Run it under each of Paddle 1.8.5, 2.6.2 and 3.3.1. A family of cases is a module in cases/, and becomes one archive.
A run replaces what the same release recorded before, and keeps the rest.

    python tests/paddle/record.py                              # the recordings that are committed
    python tests/paddle/record.py --seeds 100 130 --into DIR   # more of them, for LODC_RECORDINGS=DIR

A case is a folder NAME/RELEASE in its archive:

    case.json   "model": the path to load; "outputs": their names, in order; "ops": the op types in the program;
                perhaps the words with which it must be "refused"; and for real models, what cases/real_models.py lists
    model/      as Paddle saved it, less the call stacks
    feedK.npz, outK.npz, gradK.npz
                a batch, its results, and the gradients of the sum of sin(3 * x + 1) over all float results
"""

import argparse
import importlib
import shutil
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path

from recording import RELEASE, Recording

HERE = Path(__file__).resolve().parent


def pack(folder, archive):
    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = tarfile.TarInfo(str(path.relative_to(folder)))  # with no owner or time
            entry.size = path.stat().st_size
            with path.open("rb") as contents:
                tar.addfile(entry, contents)


def record_family(family, options):
    """Returns the number of cases that Paddle could not run."""
    cases = importlib.import_module("cases." + family).CASES
    chosen = {name: case for name, case in cases.items() if RELEASE in case.releases and options.only in name}
    if not chosen:
        return 0
    failures = 0
    archive = options.into / (family + ".tar.xz")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if archive.exists():
            shutil.unpack_archive(str(archive), temporary)
        for old in list(folder.glob("*/" + RELEASE)):
            if options.only in old.parent.name:
                shutil.rmtree(old)
        for name, case in chosen.items():
            try:
                case(Recording(folder / name / RELEASE, name, range(*options.seeds)))
            except Exception:
                failures += 1
                shutil.rmtree(folder / name / RELEASE)
                print(f"FAILED {name}:\n{traceback.format_exc()}", file=sys.stderr)
        pack(folder, archive)
    print(f"{family}: {len(chosen) - failures} cases from Paddle {RELEASE}")
    return failures


def main():
    families = sorted(path.stem for path in (HERE / "cases").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=families, help="of " + ", ".join(families))
    parser.add_argument("--only", default="", metavar="WORD", help="the cases with this in their names")
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 3], metavar=("FIRST", "END"))
    parser.add_argument("--into", type=Path, default=HERE / "recordings", metavar="DIR")
    options = parser.parse_args()
    options.into.mkdir(parents=True, exist_ok=True)
    sys.exit(any([record_family(family, options) for family in options.families]))


if __name__ == "__main__":
    main()
