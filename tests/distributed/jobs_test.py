"""Whole jobs, from Python and from the example: how they end, and how they go on. tests.cmake sets mpirun's options."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ["LODC_PROGRAMS"])
TRAINER = [sys.executable, HERE / "trainer.py"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMPI_MCA_odls_base_sigkill_timeout", "0")  # or mpirun waits for seconds before it ends a job


def job(ranks, *command, succeeds=True):
    result = subprocess.run(["mpirun", "-n", str(ranks), *command], capture_output=True, text=True, timeout=100)
    assert (result.returncode == 0) == succeeds, result.stderr
    return result


def test_a_killed_job_resumes_on_more_ranks_and_ends_where_one_process_does():
    assert "signal 9" in job(2, *TRAINER, "run", "SIGKILL", succeeds=False).stderr
    assert os.listdir() == ["run.lodm"]
    assert job(3, *TRAINER, "run").stdout == "from step 5\n"
    subprocess.run([*TRAINER, "alone", "alone"], check=True)
    wanted, *ranks = (np.load(f"{name}.npz") for name in ("alone", "run0", "run1", "run2"))
    assert wanted.files and wanted.files == ranks[0].files
    for name in wanted.files:
        assert_allclose(ranks[0][name], wanted[name], rtol=0, atol=1e-10)
        assert len({rank[name].tobytes() for rank in ranks}) == 1


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("id", r"lodc.Error: rank 1: .*trainer.py:\d+: .*lookup_table.* 30 "),
        ("text", "lodc.Error: rank 1: the feed words"),
        ("leaves", "lodc.Error: rank 1 has ended, but rank 0 is running a step"),
    ],
)
def test_a_mishap_on_one_rank_ends_the_job_and_says_why(mishap, message):
    assert re.search(message, job(2, *TRAINER, "run", mishap, succeeds=False).stderr, re.DOTALL)


def test_a_rank_that_stands_still_ends_the_job(monkeypatch):
    monkeypatch.setenv("LODC_MPI_TIMEOUT", "1.5")
    assert "has waited 1.5 s" in job(2, *TRAINER, "run", "SIGSTOP", succeeds=False).stderr


def test_the_package_does_not_load_mpi_until_it_is_asked_to():
    code = "import lodc; assert 'libmpi' not in open('/proc/self/maps').read(); import lodc.mpi as m; print(m.size())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1\n"


def test_the_python_in_the_docs():
    page = (HERE.parents[1] / "docs/distributed.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    assert job(2, sys.executable, "-c", code).stdout.splitlines() == re.findall("# Prints: (.*)", code)


def test_the_example_learns_and_resumes():
    first = job(2, PROGRAMS / "mpi_tagger", "", "tagger.lodm").stdout.splitlines()
    assert float(re.fullmatch(r"test accuracy (.*)%", first[-1])[1]) > 90
    assert job(3, PROGRAMS / "mpi_tagger", "", "tagger.lodm").stdout.splitlines() == [first[-1]]


def test_the_benchmark_trains_on_the_joined_batches():
    batches = [[[{"words": [k, 7, k * j], "genre": j}] for j in range(1 + k % 3)] for k in range(4)]
    Path("apart.jsonl").write_text("\n".join(map(json.dumps, batches)))
    Path("joined.jsonl").write_text("\n".join(json.dumps(batches[k] + batches[k + 1]) for k in (0, 2)))
    bench = [PROGRAMS / "lodc-bench", "bow", "--width", "8", "--mode", "train", "--losses", "4", "--batches"]
    wanted = json.loads(subprocess.check_output([*bench, "joined.jsonl"]))["losses"]
    for flags in (["--mpi"], ["--mpi", "--whole-batches"]):
        assert_allclose(json.loads(job(2, *bench, "apart.jsonl", *flags).stdout)["losses"], wanted, rtol=1e-5)
