"""Cases of one op, added straight to a program, in each Paddle that has it."""

import contextlib
import dataclasses
import itertools
from typing import Callable, Optional, Sequence

import numpy as np
import paddle

from recording import RELEASE, append_gradients, append_op, base, fresh_program, run
from tensors import Draws, declared_shapes, ragged

ALL = ("1.8", "2.6", "3.3")
OLD, NEW, BEFORE_3 = ALL[:1], ALL[1:], ALL[:2]
BOOL, I32, I64, F32, F64 = 0, 2, 3, 5, 6
NEEDED = ["DropoutState", "ReserveSpace", "parent_idx"]  # though Paddle calls them optional
PROTOS = base.framework.OpProtoHolder.instance().op_proto_map


def each(**choices):
    """Every combination of attributes."""
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def constant(*values, dtype="int32"):
    """A tensor that the program itself holds."""
    number, kind = {"int32": (I32, "int32"), "int64": (I64, "int64"), "float32": (F32, "fp32")}[dtype]
    if len(values) == 1:
        return append_op("fill_constant", {}, dtype, {"shape": [1], "dtype": number, "value": float(values[0])})
    listed = {kind + "_values": list(values)} if RELEASE != "3.3" else {"values": list(values)}
    return append_op("assign_value", {}, dtype, {"shape": [len(values)], "dtype": number, **listed})


def size_of(variable, axis):
    """A dimension as a tensor, as Paddle's layers get it."""
    shape = append_op("shape", {"Input": variable}, "int32")
    return append_op("slice", {"Input": shape}, "int32", {"axes": [0], "starts": [axis], "ends": [axis + 1]})


def flattened(inputs):
    """The feeds for slots, of which some hold lists."""
    feeds = {}
    for slot, value in inputs.items():
        feeds.update({f"{slot}{k}": item for k, item in enumerate(value)} if isinstance(value, list) else {slot: value})
    return feeds


def declare(block, inputs):
    """A variable for each feed, by slot."""
    shapes = declared_shapes(lambda draws: flattened(inputs(draws)))
    slots = inputs(Draws("probe", 0))
    for name, feed in flattened(slots).items():
        dtype, depth = ragged(feed).values.dtype.name, len(ragged(feed).lod)
        block.create_var(name=name, shape=shapes[name], dtype=dtype, lod_level=depth, is_data=True, stop_gradient=False)
    return {slot: [block.var(name) for name in flattened({slot: value})] for slot, value in slots.items()}


def known_attributes(op_type):
    extra = base.core.get_op_extra_attrs(op_type) if RELEASE != "1.8" else []
    return {attribute.name for attribute in PROTOS[op_type].attrs} | set(extra)


def save(program, feeds, results, path):
    """As save_inference_model does, but with no pruning and no switch to `is_test`."""
    copy = program.clone()
    io = base.io if RELEASE == "1.8" else paddle.static.io
    io.prepend_feed_ops(copy, list(feeds))
    io.append_fetch_ops(copy, results)
    copy.desc._set_version()
    if RELEASE != "1.8":
        base.core.save_op_version_info(copy.desc)
    path.write_bytes(copy.desc.serialize_to_string())


@dataclasses.dataclass
class OpCase:
    op_type: str
    #: From Draws to the tensors for each slot. A name that starts with _ is a feed with no slot.
    draw: Callable
    #: Sets of attributes. Each is one op of the program; a Paddle that lacks an attribute leaves that op out.
    variants: Sequence[dict]
    #: The slots to compare, and for a list its length, as in "Out:3". By default, all but Paddle's scratch.
    outputs: str = ""
    #: From the feeds' variables to more slots, made by other ops.
    made: Optional[Callable] = None
    #: The feeds whose gradients to compare. By default, all floats for which Paddle has one.
    wrt: Optional[str] = None
    #: The output slots that Paddle writes over an input, as {"ParamOut": "Param"}.
    updates: dict = dataclasses.field(default_factory=dict)
    #: Words of the error with which lodc must refuse the program.
    refused: str = ""
    #: The releases to record, those to take gradients from, and those whose feeds keep their LoD.
    only: Sequence[str] = ALL
    gradients_in: Sequence[str] = ALL
    lod_in: Sequence[str] = ALL

    def __post_init__(self):
        self.releases = ()
        if self.op_type in PROTOS:
            slots = {slot for slot in self.draw(Draws("probe", 0)) if not slot.startswith("_")}
            self.variants = [variant for variant in self.variants if set(variant) <= known_attributes(self.op_type)]
            if self.variants and slots <= {slot.name for slot in PROTOS[self.op_type].inputs}:
                self.releases = self.only

    def inputs(self, draws):
        def bare(value):
            return [bare(item) for item in value] if isinstance(value, list) else ragged(value).values

        return {slot: value if RELEASE in self.lod_in else bare(value) for slot, value in self.draw(draws).items()}

    def append(self, block, slots, attributes):
        """Returns the names of the results to compare."""
        proto = PROTOS[self.op_type]
        usual = [slot.name for slot in proto.outputs if not (slot.intermediate or slot.dispensable)]
        compared = dict((word + ":1").split(":")[:2] for word in (self.outputs.split() if self.outputs else usual))
        compared.pop("XShape", None)
        slots = {slot: variables for slot, variables in slots.items() if not slot.startswith("_")}
        label = ",".join(f"{key}={value}".replace(" ", "") for key, value in attributes.items())
        outputs = {}
        for slot in proto.outputs:
            if slot.name in self.updates:
                outputs[slot.name] = [block.create_var(name=f"{slot.name}({label})", dtype="float32")]
                copy = {"inputs": {"X": slots[self.updates[slot.name]]}, "outputs": {"Out": outputs[slot.name]}}
                block.append_op(type="assign", **copy)
                slots[self.updates[slot.name]] = outputs[slot.name]
            elif slot.name in compared or not slot.dispensable or slot.name in NEEDED:
                names = [f"{slot.name}{k or ''}({label})" for k in range(int(compared.get(slot.name, 1)))]
                outputs[slot.name] = [block.create_var(name=name, dtype="float32") for name in names]
        block.append_op(type=self.op_type, inputs=slots, outputs=outputs, attrs=dict(attributes))
        return [variable.name for slot in compared for variable in outputs[slot]]

    def __call__(self, recording):
        if RELEASE != "1.8":
            paddle.enable_static()
        with paddle.pir_utils.OldIrGuard() if RELEASE == "3.3" else contextlib.nullcontext(), fresh_program() as main:
            block = main.global_block()
            slots = declare(block, self.inputs)
            slots.update(self.made({slot: found[0] for slot, found in slots.items()}) if self.made else {})
            names = [name for attributes in self.variants for name in self.append(block, slots, attributes)]
            batches = [flattened(self.inputs(draws)) for draws in recording.draws()]
            outputs = [dict(zip(names, run(main, feeds, names))) for feeds in batches if not self.refused]
            for name, result in outputs[0].items() if outputs else ():  # few ops declare it
                block.var(name).desc.set_dtype(base.framework.convert_np_dtype_to_dtype_(result.values.dtype))
            save(main, batches[0], names, recording.model / "__model__")
            refusal = {"refused": self.refused} if self.refused else {}
            recording.describe(recording.model / "__model__", names, recording.model, **refusal)
            if self.refused:
                return
            found = self.differentiate(block, batches[0], outputs[0]) if RELEASE in self.gradients_in else {}
            for feeds, results in zip(batches, outputs):
                slopes = run(main, feeds, list(found.values())) if found else []
                recording.add_batch(feeds, results, {name: slope.values for name, slope in zip(found, slopes)})

    def differentiate(self, block, feeds, results):
        def floats(tensors):
            return [block.var(name) for name, tensor in tensors.items() if ragged(tensor).values.dtype == np.float32]

        variables = floats(feeds) if self.wrt is None else [block.var(name) for name in self.wrt.split()]
        if not (variables and floats(results) and base.core.has_non_empty_grad_op_maker(self.op_type)):
            return {}
        for name in set(feeds) - {variable.name for variable in variables}:
            block.var(name).stop_gradient = True
        return append_gradients(floats(results), variables)


def op_adder(cases):
    def op(names, inputs, *variants, **options):
        """`names` are op types, each perhaps with a dot and what tells the case from others of that op."""
        for name in names.split():
            assert name not in cases, name
            cases[name] = OpCase(name.split(".")[0], inputs, variants or [{}], **options)

    return op
