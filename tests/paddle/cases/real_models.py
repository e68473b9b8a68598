"""Models that others trained and saved. It needs LODC_SHARED."""

import json
import shutil

import numpy as np
import paddle

from recording import RELEASE, base, case, framework_pb2, predict, run
from shared_models import feeds_of, install, source_of
from tensors import ragged

CASES = {}


def parameter_shapes(program):
    if program.suffix == ".json":
        ops = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in ops if op["#"] == "p"}
    variables = framework_pb2.ProgramDesc.FromString(program.read_bytes()).blocks[0].vars
    shapes = {variable.name: variable.type.lod_tensor.tensor.dims for variable in variables if variable.persistable}
    return {name: list(dims) for name, dims in shapes.items() if dims}


def results_of(program, feeds, inner):
    if program.suffix == ".json":
        return predict(program, feeds)
    executor = base.Executor(base.CPUPlace())
    with base.scope_guard(base.core.Scope()):
        if RELEASE == "1.8":
            loaded, _, fetch = base.io.load_inference_model(str(program.parent), executor)
        else:
            paddle.enable_static()
            loaded, _, fetch = paddle.static.load_inference_model(str(program.with_suffix("")), executor)
        block = loaded.global_block()
        for index in reversed([index for index, op in enumerate(block.ops) if op.type == "fetch"]):
            block._remove_op(index)
        names = [variable.name for variable in fetch] + inner
        return dict(zip(names, run(loaded, feeds, names)))


def real(name, release, inner=(), gain=None, sample=None, check=None, **about):
    """`inner` names more variables to compare. `gain` asks for random weights. A result that is too large to keep has
    a `sample` of every so many elements. Sanitized builds skip a model that is `heavy`, and a `pinned` one is loaded
    afresh for the shapes of each batch."""

    def record(recording):
        random = {"weights": parameter_shapes(source_of(name)), "gain": gain} if gain else {}
        program = install(name, recording.model, **random)
        seeds = list(recording.seeds)[: 1 if check else None]
        for seed in seeds:
            results = results_of(program, feeds_of(name, seed), list(inner))
            if check:
                check(results)
            if sample:
                results = {key: ragged(result).values.ravel()[::sample] for key, result in results.items()}
            recording.add_batch(None, results)
        more = {"seeds": seeds, "random": random, "sample": sample or 1, "inner": len(inner), **about}
        recording.describe(program, results, **more)
        shutil.rmtree(recording.model)

    record.__name__ = name
    case(CASES, release)(record)


def has_known_tags(results):
    """Those of the model's SOURCE."""
    (tags,) = results.values()
    np.testing.assert_equal(tags.values.ravel(), [0, 2, 3, 0, 2, 0, 1, 2, 0, 2, 0, 1, 2, 3, 3, 0, 2, 3, 0, 2, 0, 2])


real("fit_a_line_2018", "1.8")
real("uci_housing", "1.8")
real("lac_seg", "1.8", inner=["fc_4.tmp_1"])
real("lac_seg_known_answer", "1.8", check=has_known_tags)
real("rumor_lstm", "1.8", inner=["fc_1.tmp_3"])
real("lite_simple", "2.6", sample=997, heavy=True)
for variant in ["one_window", "windows", "one_image", "images"]:
    real("mtcnn_pnet_" + variant, "2.6", pinned=True)
real("ppocr_cls", "2.6", inner=["linear_1.tmp_1"])
real("lac_2x_rnn", "2.6", inner=["linear_0.tmp_1"], gain=1)
real("pir_cls", "3.3", gain=1.4, heavy=True)
real("slanet_while", "2.6", gain=1.4, sample=7, heavy=True)
