"""unpack.py ARCHIVE FOLDER [PATTERN]: extracts recordings, or only the files whose paths match, and puts back what
those of real models leave out."""

import json
import sys
import tarfile
from fnmatch import fnmatch
from pathlib import Path

from shared_models import feeds_of, install
from tensors import write_npz


def unpack(archive, folder, pattern="*"):
    with tarfile.open(archive) as tar:
        for entry in tar:
            if fnmatch(entry.name, pattern):
                (Path(folder) / entry.name).parent.mkdir(parents=True, exist_ok=True)
                (Path(folder) / entry.name).write_bytes(tar.extractfile(entry).read())
    for path in Path(folder).glob("*/*/case.json"):
        about = json.loads(path.read_text())
        if "seeds" in about:
            name = path.parent.parent.name
            install(name, path.parent / "model", **about["random"])
            for batch, seed in enumerate(about["seeds"]):
                write_npz(path.parent / f"feed{batch}.npz", feeds_of(name, seed))


if __name__ == "__main__":
    unpack(*sys.argv[1:])
