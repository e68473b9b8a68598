"""Runs programs in whichever Paddle is installed, and writes a case's folder."""

import contextlib
import json
import re

import numpy as np
import paddle

from tensors import Draws, Ragged, ragged, write_npz

RELEASE = ".".join(paddle.__version__.split(".")[:2])
if RELEASE == "1.8":
    import paddle.fluid as base
    from paddle.fluid.proto import framework_pb2
else:
    import paddle.base as base
    from paddle.base.proto import framework_pb2


def case(cases, *releases):
    """Adds a function of a Recording to `cases`, under its own name."""

    def add(function):
        function.releases = releases
        cases[function.__name__] = function
        return function

    return add


@contextlib.contextmanager
def fresh_program():
    """Gives a program to build. Its names start afresh, and it has a scope of its own."""
    main = base.Program()
    with base.program_guard(main, base.Program()), base.unique_name.guard(), base.scope_guard(base.core.Scope()):
        yield main


def to_paddle(tensor):
    result = base.core.DenseTensor() if RELEASE == "3.3" else base.core.LoDTensor()
    result.set(ragged(tensor).values, base.CPUPlace())
    if ragged(tensor).lod:
        result.set_lod(tensor.lod)
    return result


def from_paddle(tensor):
    """Some ops pass a LoD on to a result that it does not fit. That counts as none."""
    values, lod = np.array(tensor), tensor.lod()
    return Ragged(values, lod if lod and (lod[-1][-1],) == values.shape[:1] else ())


def run(program, feeds, fetch):
    feed = {name: to_paddle(tensor) for name, tensor in feeds.items()}
    results = base.Executor(base.CPUPlace()).run(program, feed=feed, fetch_list=fetch, return_numpy=False)
    return [from_paddle(result) for result in results]


def predict(program, feeds):
    config = paddle.inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name, values in feeds.items():
        predictor.get_input_handle(name).copy_from_cpu(values)
    predictor.run()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()}


def append_op(op_type, inputs, dtype="float32", attributes=None):
    """Adds an op with one result to the program that is being built."""
    block = base.default_main_program().current_block()
    out = block.create_var(name=base.unique_name.generate(op_type), dtype=dtype)
    block.append_op(type=op_type, inputs=inputs, outputs={"Out": out}, attrs=attributes)
    return out


def append_gradients(results, variables):
    """By name, the gradients that record.py describes. A variable that gets none is left out."""
    terms = []
    for result in results:
        if result.dtype == base.core.VarDesc.VarType.FP32:
            wave = append_op("sin", {"X": append_op("scale", {"X": result}, attributes={"scale": 3.0, "bias": 1.0})})
            terms.append(append_op("reduce_sum", {"X": wave}, attributes={"reduce_all": True}))
    found = base.backward.append_backward(append_op("sum", {"X": terms}), [variable.name for variable in variables])
    return {variable.name: gradient for variable, gradient in found}


def strip_program(path):
    """Takes the call stacks, which hold paths, out of a saved program. Returns its op types."""
    if path.suffix == ".json":
        return set(re.findall(r'"#":"\d+\.(?![at]_)(\w+)"', path.read_text()))
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    ops = [op for block in program.blocks for op in block.ops]
    for op in ops:
        op.attrs.sort(key=lambda attribute: attribute.name)
        for attribute in op.attrs:
            if attribute.name == "op_callstack":
                del attribute.strings[:]
    path.write_bytes(program.SerializeToString())
    return {op.type for op in ops}


class Recording:
    def __init__(self, folder, name, seeds):
        self.folder = folder
        self.model = folder / "model"
        self.model.mkdir(parents=True)
        self.name = name
        self.seeds = seeds
        self.batches = 0

    def draws(self):
        return [Draws(self.name, seed) for seed in self.seeds]

    def weights(self):
        """Where the parameters come from."""
        return Draws(self.name + " weights", self.seeds[0])

    def describe(self, program, outputs, model=None, **more):
        """`program` is the saved file, and `model` what lodc is to open, if not that."""
        about = {"model": str((model or program).relative_to(self.folder)), "outputs": list(outputs)}
        about.update(more, ops=sorted(strip_program(program)))
        (self.folder / "case.json").write_text(json.dumps(about))

    def add_batch(self, feeds, results, gradients=None):
        for stem, tensors in [("feed", feeds), ("out", results), ("grad", gradients)]:
            if tensors:
                write_npz(self.folder / f"{stem}{self.batches}.npz", tensors)
        self.batches += 1
