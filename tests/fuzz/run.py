"""Runs the fuzzers of a build, each until it has had so many seconds of CPU time, and fails if any finds something.

Each has a folder BUILD/fuzzing/READER with its seeds, the corpus that it has grown, its log and the inputs that failed.
"""

import argparse
import io
import json
import os
import re
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(SOURCE / "tests/ops"))
LONGEST = 16384


def text_seeds():
    from write_cases import cases_of

    for page in (SOURCE / "docs").glob("*.md"):
        yield from (text.encode() for text in re.findall(r"```lodc.*?\n(.*?)```", page.read_text(), re.DOTALL))
    for family in (SOURCE / "tests/ops/cases").glob("*.py"):
        for _, case in cases_of(family.stem, ["flat"]):
            yield case.text().replace("FLOAT", "f32").encode()
    yield b"i64[([1, 2], [3, 4]), ()]"


def paddle_seeds():
    for archive in (SOURCE / "tests/paddle/recordings").glob("*.tar.xz"):
        with tarfile.open(archive) as tar:
            files = {Path(entry.name): tar.extractfile(entry).read() for entry in tar if "/model/" in entry.name}
        for path, program in files.items():
            if path.name != "__model__" and path.suffix not in (".pdmodel", ".json"):
                continue
            yield program
            beside = sorted(other for other in files if other.parent == path.parent and other != path)
            weights = [files[other] for other in beside if files[other].startswith(bytes(4))]
            if weights:
                yield program + b"<parameters>" + b"".join(weights)


def safetensors_seeds():
    yield (SOURCE / "tests/formats/version_1.lodm").read_bytes()
    widths = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2, "I64": 8, "U64": 8, "I32": 4, "I16": 2, "U8": 1, "BOOL": 1}
    for dtype, width in widths.items():
        header = {
            "w": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]},
            "@file/note": {"dtype": "U8", "shape": [2], "data_offsets": [6 * width, 6 * width + 2]},
            "__metadata__": {"lodc.version": "1", "lodc.step": "0", "lodc.program": "param w: f32[2, 3]"},
        }
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(6 * width + 2)


def npz_seeds():
    for dtype in ["<f4", ">f8", "<f2", "<i8", ">i4", "<u8", "|i1", "|b1"]:
        arrays = {"x": np.ones((2, 3), dtype, "F"), "x.lod0": [0, 2], "z": np.ones((2, 1), dtype)}
        arrays.update({"y": np.ones(3, dtype), "y.lod0": [0, 2], "y.lod1": np.array([0, 1, 3], dtype)})
        for save in (np.savez, np.savez_compressed):
            archive = io.BytesIO()
            save(archive, **arrays)
            yield archive.getvalue()
        yield zipfile.ZipFile(archive).read("x.npy")
    yield b'{"x": [[[1, 2.5, "nan"]], []], "y": [[[1], []], [[2, 3]]], "z": [[true], [false]]}'


SEEDS = {"text": text_seeds, "safetensors": safetensors_seeds, "npz": npz_seeds, "paddle": paddle_seeds}


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(build, reader, seconds):
    """True if the fuzzer found nothing. libFuzzer's own limit is on the clock, so a busy machine needs more rounds."""
    folder = build / "fuzzing" / reader
    for part in ("seeds", "corpus"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for seed in SEEDS[reader]():
        if len(seed) <= LONGEST:
            (folder / "seeds" / f"{zlib.crc32(seed):08x}").write_bytes(seed)
    # Freed memory that the sanitizer holds back would otherwise take half of the limit.
    environment = {"ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=0", **os.environ}
    limits = ["-rss_limit_mb=1024", "-timeout=900", f"-max_len={LONGEST}", "-print_final_stats=1"]
    start = children_cpu_seconds()
    with (folder / "log").open("w") as log:
        while (left := seconds - (children_cpu_seconds() - start)) > 0:
            command = [build / "bin" / f"fuzz_{reader}", *limits, f"-max_total_time={left + 5:.0f}", "corpus", "seeds"]
            if subprocess.run(command, cwd=folder, env=environment, stderr=log).returncode != 0:
                print(f"{reader}: FAILED after {children_cpu_seconds() - start:.0f} s; see {log.name}")
                return False
    runs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", (folder / "log").read_text(errors="replace"))))
    print(f"{reader}: clean for {runs:,} inputs in {children_cpu_seconds() - start:.0f} s of CPU time")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("readers", nargs="*", default=list(SEEDS), help="of " + ", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    sys.exit(not all([fuzz(options.build.resolve(), reader, options.seconds) for reader in options.readers]))


if __name__ == "__main__":
    main()
