"""The table of mapped operators, and a runner of graphs made of them."""

import inspect
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass

import onnx
from exchange import to_tensor
from onnx import AttributeProto


@dataclass(frozen=True)
class Mapping:
    function: Callable
    since: int


MAPPINGS = {}


def maps(*operators, since=1):
    """Registers a function as these operators, from opset `since` on.

    It gets the node's inputs by position, with None for one left out, and the attributes as keywords, with
    the schema's defaults. So an attribute that it does not know is an error. A graph arrives as a function of
    its inputs, and a parameter `output_count` gets how many outputs the node has.
    """

    def register(function):
        for name in operators:
            assert name not in MAPPINGS, name
            MAPPINGS[name] = Mapping(function, since)
        return function

    return register


def maps_each(**functions):
    for name, function in functions.items():
        maps(name)(function)


def opsets_of(model):
    return {entry.domain: entry.version for entry in model.opset_import}


def is_mapped(node, opsets):
    return node.op_type in MAPPINGS and opsets[node.domain] >= MAPPINGS[node.op_type].since


def attribute_value(attribute, opsets, scope):
    value = onnx.helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode()
        case AttributeProto.TENSOR:
            return to_tensor(value)
        case AttributeProto.GRAPH:
            return lambda *inputs: run_graph(value, inputs, opsets, scope)
    return value


def run_node(node, opsets, scope):
    function = MAPPINGS[node.op_type].function
    schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
    attributes = {name: each.default_value for name, each in schema.attributes.items()}
    attributes |= {each.name: each for each in node.attribute}
    keywords = {name: attribute_value(each, opsets, scope) for name, each in attributes.items() if each.type}
    if "output_count" in inspect.signature(function).parameters:
        keywords["output_count"] = len(node.output)

    results = function(*(scope[name] if name else None for name in node.input), **keywords)
    if not isinstance(results, tuple | list):
        results = [results]
    scope.update(zip(node.output, results[: len(node.output)], strict=True))


def run_graph(graph, inputs, opsets, outer):
    scope = ChainMap({each.name: to_tensor(each) for each in graph.initializer}, outer)
    scope.update(zip((each.name for each in graph.input), inputs, strict=True))
    for node in graph.node:
        run_node(node, opsets, scope)
    return [scope[each.name] for each in graph.output]


def run_model(model, inputs):
    return run_graph(model.graph, inputs, opsets_of(model), {})
