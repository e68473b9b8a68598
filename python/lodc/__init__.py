"""A static-graph compiler for ragged tensors. `lodc.ops` has every op, and `lodc.layers` the layers."""

import sys

from . import ops
from ._batches import Batches
from ._core import (
    Adagrad,
    Adam,
    AdamW,
    Dim,
    DType,
    Executor,
    ExportReport,
    Gradient,
    Initializer,
    Level,
    LoadReport,
    Model,
    Momentum,
    Optimizer,
    ParamAttr,
    Plan,
    Program,
    Quantized,
    QuantizeReport,
    Results,
    RmsProp,
    Scope,
    Sgd,
    Type,
    Var,
    append_backward,
    clip_by_global_norm,
    compile,
    export_model,
    freeze,
    gradients,
    layers,
    load_model,
    load_parameters,
    load_plugin,
    quantize,
    report,
    save_checkpoint,
    save_inference_model,
    save_paddle_model,
    schedules,
)
from ._core import version as __version__
from ._data import Ragged
from ._errors import Error, NonFiniteGradient

f32, f64, i32, i64, boolean, i8 = DType.f32, DType.f64, DType.i32, DType.i64, DType.boolean, DType.i8

# So that `from lodc.layers import fc` works.
sys.modules[f"{__name__}.layers"] = layers
sys.modules[f"{__name__}.schedules"] = schedules

__all__ = [
    "Adagrad", "Adam", "AdamW", "Batches", "DType", "Dim", "Error", "Executor", "ExportReport", "Gradient",
    "Initializer", "Level", "LoadReport", "Model", "Momentum", "NonFiniteGradient", "Optimizer", "ParamAttr", "Plan",
    "Program", "QuantizeReport", "Quantized", "Ragged", "Results", "RmsProp", "Scope", "Sgd", "Type", "Var",
    "__version__", "append_backward", "boolean", "clip_by_global_norm", "compile", "export_model", "f32", "f64",
    "freeze", "gradients", "i32", "i64", "i8", "layers", "load_model", "load_parameters", "load_plugin", "ops",
    "quantize", "report", "save_checkpoint", "save_inference_model", "save_paddle_model", "schedules",
]  # fmt: skip
