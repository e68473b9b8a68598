"""ONNX Runtime's ways to quantise a model. Only their speed is judged, so the peer gets the best of them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from lodc_side import BUILD
from onnxruntime import quantization as q
from ort_peer import session_for

Feeds = dict[str, Any]


class Calibration(q.CalibrationDataReader):
    def __init__(self, batches: Iterable[Feeds], model: onnx.ModelProto) -> None:
        self.batches = ({each.name: batch[each.name] for each in model.graph.input} for batch in batches)

    def get_next(self) -> Feeds | None:
        return next(self.batches, None)


def name_and_type(model: onnx.ModelProto) -> None:
    """The quantiser picks nodes by name, and skips values whose type ONNX cannot infer through Microsoft's ops."""
    if all(each.domain != "com.microsoft" for each in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    graph = model.graph
    typed = {each.name for each in (*graph.value_info, *graph.output)}
    for number, node in enumerate(graph.node):
        node.name = f"node{number}"
        if node.domain == "com.microsoft" and node.output[0] not in typed:
            graph.value_info.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None))


def write(way: str, model: onnx.ModelProto, batches: list[Feeds], path: Path) -> None:
    name_and_type(model)
    options: dict[str, Any] = {"per_channel": True, "weight_type": q.QuantType.QInt8}
    options["extra_options"] = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    if way == "dynamic":
        q.quantize_dynamic(model, path, **options)
        return
    options["quant_format"] = q.QuantFormat.QDQ if "QDQ" in way else q.QuantFormat.QOperator
    if "products" in way:
        weights = {each.name for each in model.graph.initializer}
        products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
        options["nodes_to_quantize"] = [node.name for node in products]
        options["op_types_to_quantize"] = ["MatMul"]
    q.quantize_static(model, path, Calibration(batches, model), activation_type=q.QuantType.QUInt8, **options)


def sessions(
    name: str, model: Callable[[], onnx.ModelProto], batches: list[Feeds], ways: Iterable[str]
) -> Iterator[tuple[str, ort.InferenceSession]]:
    """A way is `dynamic`, or `static` with any of the words `QDQ` and `products`. The models are kept in build/."""
    logging.getLogger().setLevel(logging.ERROR)
    folder = BUILD / "onnx" / ort.__version__
    folder.mkdir(parents=True, exist_ok=True)
    for way in ways:
        path = folder / f"{name} {way}.onnx"
        if not path.exists():
            write(way, model(), batches, path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
        yield way, session_for(path.read_bytes())
