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


@functools.lru_cache(maxsize=1)
def job_for(case: w.Case) -> Job:
    with tempfile.TemporaryDirectory() as folder:
        bench(case, "--save", f"{folder}/model.lodm", "--seconds", 0, "--passes", 1)
        model = lodc.load_model(f"{folder}/model.lodm")
    plan = lodc.compile(model.program, inference=case.mode != "train")
    executor = lodc.Executor(plan, model.scope, threads=case.threads)
    columns = ({feed.name: nested(batch, feed) for feed in model.program.feeds} for batch in w.batches(case))
    # The peers' batches are made beforehand too.
    batches = [next(iter(lodc.Batches(model.program, each, 1 << 30, shuffle=False))) for each in columns]
    return Job(lambda feeds: executor.run(feeds)[0], batches)


def milliseconds(case: w.Case, seconds: float) -> float:
    time = median_pass(job_for(case).one_pass, seconds, passes=1)
    wait_until_idle()
    return time
