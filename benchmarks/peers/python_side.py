"""Times a workload through lodc's Python package, as the peers are timed through theirs."""

import functools
import tempfile
from typing import Any

import lodc
import workloads as w
from dialogue import median_pass, wait_until_idle
from lodc_side import bench
from worker import Job


def nested(batch: w.Batch, feed: lodc.Var) -> list[Any]:
    if feed.name == "genres":
        return [document[0].genre for document in batch]
    documents = [[getattr(sentence, feed.name) for sentence in document] for document in batch]
    return documents if len(feed.lod) == 2 else [document[0] for document in documents]


def model_for(case: w.Case) -> lodc.Model:
    with tempfile.TemporaryDirectory() as folder:
        bench(case, "--save", f"{folder}/model.lodm", "--seconds", 0, "--passes", 1)
        return lodc.load_model(f"{folder}/model.lodm")


def feeds_for(case: w.Case, program: lodc.Program) -> list[dict[str, Any]]:
    """The peers' batches are made beforehand too."""
    columns = ({feed.name: nested(batch, feed) for feed in program.feeds} for batch in w.batches(case))
    return [next(iter(lodc.Batches(program, each, 1 << 30, shuffle=False))) for each in columns]


def job_of(case: w.Case, program: lodc.Program, scope: lodc.Scope) -> Job:
    executor = lodc.Executor(lodc.compile(program, inference=case.mode != "train"), scope, threads=case.threads)
    return Job(lambda feeds: executor.run(feeds)[0], feeds_for(case, program))


@functools.lru_cache(maxsize=1)
def job_for(case: w.Case) -> Job:
    model = model_for(case)
    return job_of(case, model.program, model.scope)


def milliseconds(case: w.Case, seconds: float) -> float:
    time = median_pass(job_for(case).one_pass, seconds, passes=1)
    wait_until_idle()
    return time
