"""Assembles the whole ONNX model."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from unetspec.analysis.measures import Measures
from unetspec.backends.onnx.writer import Writer
from unetspec.backends.registry import ONNX
from unetspec.version import __version__

OPSET, IR_VERSION = 20, 9
AXES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}


def onnx_model(measures: Measures, weights: Mapping[str, NDArray[Any]]) -> ModelProto:
    graph, shapes, out = measures.graph, measures.inference.shapes, Writer(weights)
    values = {name: name for name in graph.inputs}
    for node, op in graph.ops():
        out.path, out.inputs = node.path, [values[path] for path in node.inputs]
        out.shapes = [shapes[path] for path in node.inputs]
        values[node.path] = ONNX.of(op)(op, out)
    out.nodes += [
        helper.make_node("Identity", [values[path]], [name]) for name, path in graph.outputs.items()
    ]

    def described(name: str, path: str, prefix: str) -> ValueInfoProto:
        shape = shapes[path]
        sizes = (
            prefix + axis if size.terms else size.constant
            for size, axis in zip(shape.sizes, AXES.get(shape.rank, ()), strict=True)
        )
        channels = f"{prefix}values" if shape.flattened else shape.channels
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", channels, *sizes])

    inputs = [described(name, name, "") for name in graph.inputs]
    outputs = [described(name, path, f"{name}_") for name, path in graph.outputs.items()]
    return helper.make_model(
        helper.make_graph(out.nodes, graph.program.name, inputs, outputs, out.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="unetspec",
        producer_version=__version__,
    )
