"""Finds or installs an interpreter for each release of Paddle."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from lodc_side import BUILD, output_of

# The versions of Python that each release has wheels for, and what else to install. 1.8 is the last with every LoD op.
RELEASES = {
    "1.8.5": (["3.7", "3.8"], ["protobuf<3.21"]),
    "2.6.2": (["3.11", "3.10", "3.9", "3.8"], ["numpy<2", "setuptools"]),
    "3.3.1": (["3.11", "3.12", "3.13", "3.10", "3.9"], ["setuptools"]),
}


def find_python(versions: list[str]) -> Path | None:
    """On the path, or among pyenv's."""
    pyenv = Path(output_of("pyenv", "root").strip()) if shutil.which("pyenv") else None
    for version in versions:
        found = [Path(path) for path in [shutil.which(f"python{version}")] if path]
        found += sorted(pyenv.glob(f"versions/{version}.*/bin/python")) if pyenv else []
        for python in found:
            if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
                return python
    return None


def installed(release: str) -> Path | None:
    versions, extras = RELEASES[release]
    folder = BUILD / f"paddle-{release}"
    if not (folder / "installed").exists():
        base = find_python(versions)
        if base is None:
            print(f"Paddle {release} is left out: it needs Python {' or '.join(versions)}", file=sys.stderr)
            return None
        print(f"Installing Paddle {release} in {folder}", file=sys.stderr)
        output_of(base, "-m", "venv", "--clear", folder)
        output_of(folder / "bin/python", "-m", "pip", "install", "--upgrade", "pip")
        output_of(folder / "bin/python", "-m", "pip", "install", f"paddlepaddle=={release}", *extras)
        (folder / "installed").touch()
    return folder / "bin/python"


@functools.cache
def interpreters() -> list[Path]:
    """Those that LODC_PADDLE_PYTHONS lists, with colons between them; by default, one for each of RELEASES."""
    if given := os.environ.get("LODC_PADDLE_PYTHONS"):
        return [Path(path) for path in given.split(":")]
    return [python for release in RELEASES if (python := installed(release))]
