"""unpack.py ARCHIVE FOLDER: extracts recordings, and puts back what those of real models leave out."""

import json
import shutil
import sys
from pathlib import Path

from shared_models import feeds_of, install
from tensors import write_npz


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    for path in Path(folder).glob("*/*/case.json"):
        about = json.loads(path.read_text())
        if "seeds" in about:
            name = path.parent.parent.name
            install(name, path.parent / "model", **about["random"])
            for batch, seed in enumerate(about["seeds"]):
                write_npz(path.parent / f"feed{batch}.npz", feeds_of(name, seed))


if __name__ == "__main__":
    unpack(*sys.argv[1:])
