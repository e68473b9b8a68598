"""Makes a Python function from an op's schema."""

import keyword
import re
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

from ._core import Var, _Attribute, _Op, _Slot

ATTRIBUTE_TYPES = {
    "bool": "bool",
    "int": "int",
    "float": "float",
    "string": "str",
    "ints": "Sequence[int] | int",
    "floats": "Sequence[float]",
    "dtype": "DType",
    "size": "int | Dim",
    "shape": "Sequence[int | Dim]",
    "lod": "Sequence[Level]",
}


class Fields:
    """The results of an op that has several."""

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())


class FirstWithFields(Fields, Var):  # type: ignore[misc]
    pass


def python_name(name: str) -> str:
    """`PaddingData` is `padding_data`, and `from` is `from_`."""
    words = re.sub(r"\W", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)).lower()
    return words + "_" * keyword.iskeyword(words)


def has_function(op: _Op) -> bool:
    return all(attribute.kind in ATTRIBUTE_TYPES for attribute in op.attributes)


def stands_for_first(op: _Op) -> bool:
    # The first of `softmax_with_cross_entropy` is not the loss, and must not pass for it.
    return op.outputs[0].name in ("Out", "Y") and not op.outputs[0].list


def result_type(slot: _Slot) -> str:
    return "list[Var]" if slot.list else "Var | None" if slot.optional else "Var"


def attribute_type(attribute: _Attribute) -> str:
    return f"Literal{attribute.choices}" if attribute.choices else ATTRIBUTE_TYPES[attribute.kind]


def signature_of(op: _Op) -> tuple[Signature, list[str], dict[str, str]]:
    """Also the parameter of each input, and the attribute that each other parameter is."""
    parameters: dict[str, Parameter] = {}

    def add(name: str, annotation: str, default: object = Parameter.empty, keyword_only: bool = False) -> str:
        name = python_name(name)
        while name in parameters:
            name += "_"
        kind = Parameter.KEYWORD_ONLY if keyword_only else Parameter.POSITIONAL_OR_KEYWORD
        parameters[name] = Parameter(name, kind, annotation=annotation, default=default)
        return name

    if all(slot.optional for slot in op.inputs):
        add("program", "Program")
    inputs = []
    for place, slot in enumerate(op.inputs):
        annotation = ("Sequence[Var]" if slot.list else "Var") + " | None" * slot.optional
        can_be_left_out = all(later.optional for later in op.inputs[place:])
        inputs.append(add(slot.name, annotation, None if can_be_left_out else Parameter.empty))
    attributes = {}
    for attribute in op.attributes:
        if attribute.name != "site":
            default = Parameter.empty if attribute.default is None else attribute.default
            attributes[add(attribute.name, attribute_type(attribute), default, keyword_only=True)] = attribute.name
    returned = result_type(op.outputs[0]) if len(op.outputs) == 1 else f"_{op.type}_results"
    return Signature(list(parameters.values()), return_annotation=returned), inputs, attributes


def function_for(op: _Op) -> Callable[..., Any]:
    signature, inputs, attributes = signature_of(op)

    def variables(name: str, given: Any) -> list[Var]:
        listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        for each in listed:
            if not isinstance(each, Var):
                hint = f"; take one of its fields: {', '.join(vars(each))}" if isinstance(each, Fields) else ""
                raise TypeError(f"{op.type}: {name} must be a Var, not {type(each).__name__}{hint}")
        return listed

    def function(*arguments: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{op.type}({', '.join(signature.parameters)}): {error}") from None
        slots = op.append(
            given.get("program"),
            [variables(name, given.get(name)) for name in inputs],
            {attribute: given[name] for name, attribute in attributes.items() if name in given},
        )
        results = [made if slot.list else made[0] if made else None for slot, made in zip(op.outputs, slots)]
        if len(results) == 1:
            return results[0]
        fields = FirstWithFields(slots[0][0]) if stands_for_first(op) else Fields()
        vars(fields).update({python_name(slot.name): result for slot, result in zip(op.outputs, results)})
        return fields

    function.__name__ = function.__qualname__ = op.type
    function.__module__ = "lodc.ops"
    function.__doc__ = op.reference.split("\n\n", 1)[1].strip()
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
