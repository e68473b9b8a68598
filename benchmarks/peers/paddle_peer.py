"""Runs a saved model in Paddle's predictor, under any of its releases from 1.8 on. Only `run` is timed: not the copying
of feeds into its tensors, nor that of results out of them."""

from __future__ import annotations

import functools
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from dialogue import answer_requests, median_pass

FLUID = paddle.__version__.startswith("1.")


def config_for(program: Path, options: tuple[str, ...]) -> Any:
    make = paddle.fluid.core.AnalysisConfig if FLUID else paddle.inference.Config
    separate = program.name == "__model__"
    config = make(str(program.parent)) if separate else make(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_glog_info()
    config.switch_ir_optim(True)
    config.switch_use_feed_fetch_ops(False)
    config.set_cpu_math_library_num_threads(len(os.sched_getaffinity(0)))
    if "oneDNN" in options:
        config.enable_mkldnn()
    elif hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    if "PIR" in options:
        config.enable_new_ir(True)
        config.enable_new_executor(True)
        config.set_optimization_level(3)
    else:
        config.enable_memory_optim()
    return config


class Predictor:
    def __init__(self, program: str, options: tuple[str, ...]) -> None:
        config = config_for(Path(program), options)
        if FLUID:
            self.predictor = paddle.fluid.core.create_paddle_predictor(config)
            self.run = self.predictor.zero_copy_run
            self.input, self.output = self.predictor.get_input_tensor, self.predictor.get_output_tensor
        else:
            self.predictor = paddle.inference.create_predictor(config)
            self.run = self.predictor.run
            self.input, self.output = self.predictor.get_input_handle, self.predictor.get_output_handle

    def seconds_for(self, batch: dict[str, np.ndarray]) -> float:
        for name in self.predictor.get_input_names():
            tensor = self.input(name)
            tensor.copy_from_cpu(batch[name])
            levels = [batch[key].tolist() for key in sorted(batch) if key.startswith(name + ".lod")]
            if levels:
                tensor.set_lod(levels)
        start = time.perf_counter()
        self.run()
        return time.perf_counter() - start

    def results(self) -> list[np.ndarray]:
        return [self.output(name).copy_to_cpu() for name in self.predictor.get_output_names()]


predictor_for = functools.lru_cache(maxsize=8)(Predictor)


@functools.lru_cache(maxsize=512)
def batch_in(path: str) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def answer(ask: str, program: str = "", options: Any = (), batches: Any = (), results: Any = (), **timing: Any) -> Any:
    if ask == "release":
        return paddle.__version__
    feeds = list(map(batch_in, batches))
    if ask == "time":
        predictor = predictor_for(program, tuple(options))
        return median_pass(lambda: sum(map(predictor.seconds_for, feeds)) / len(feeds) * 1e3, **timing)
    try:
        predictor = predictor_for(program, tuple(options))
        for batch, path in zip(feeds, results):
            predictor.seconds_for(batch)
            np.savez(path, *predictor.results())
    except Exception as error:  # each release refuses some models, under some options
        predictor_for.cache_clear()
        return repr(error)
    return ""


if __name__ == "__main__":
    answer_requests(answer)
