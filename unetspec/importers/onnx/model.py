"""Imports an ONNX file."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from unetspec.diagnostics import UnetspecError
from unetspec.importers.builder import Builder
from unetspec.importers.draft import MALFORMED, ImportProblems, Unsupported, identifier
from unetspec.importers.onnx.calls import NodeCall, known
from unetspec.importers.onnx.constants import fold
from unetspec.importers.onnx.operators import operator_for
from unetspec.importers.tensors import Tensor


def import_onnx(path: Path, shape: Sequence[int] | None) -> tuple[Builder, dict[str, str]]:
    """The converted network, and the file's metadata."""
    try:
        model = onnx.load(path, "protobuf")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        stored = {one.name: known(numpy_helper.to_array(one)) for one in model.graph.initializer}
        if not (model.graph.node and model.graph.output):
            raise ValueError("it holds no graph")
        # Nothing in the file says where the channels are, but only one reading works.
        found = _converted(path, model, stored, shape, first=True)
        if found.problems:
            other = _converted(path, model, stored, shape, first=False)
            found = (
                found
                if other.problems and len(other.draft.layers) <= len(found.draft.layers)
                else other
            )
    except (OSError, DecodeError, RuntimeError, onnx.checker.ValidationError, *MALFORMED) as error:
        raise UnetspecError(
            f"{path} is not a whole ONNX file: {getattr(error, 'strerror', None) or error}"
        ) from None
    if found.problems:
        raise ImportProblems(str(path), "node", found.problems)
    return found, {entry.key: entry.value for entry in model.metadata_props}


def _converted(
    path: Path, model: Any, stored: dict[str, Any], shape: Sequence[int] | None, first: bool
) -> Builder:
    graph = model.graph
    shapes: dict[str, Any] = {
        one.name: [max(n.dim_value, 0) or None for n in one.type.tensor_type.shape.dim]
        for one in graph.input
        if one.name not in stored
    }
    leading = next(iter(shapes))
    is_open = None in shapes[leading][1:]
    builder = Builder(identifier(path.stem), is_open, (shapes[leading] or [1])[0] or 1)
    if shape:
        shapes[leading] = [1, *((shape[-1], *shape[:-1]) if first else shape)]
    if any(len(own) < 2 or own[1 if first else -1] is None for own in shapes.values()):
        builder.problems.append(
            "the input: its channels are not given; give its shape with --input"
        )
        return builder
    values = stored | dict(
        zip(shapes, builder.declare({n: own[1:] for n, own in shapes.items()}, first), strict=True)
    )
    opset = next(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))
    for node in graph.node:
        inputs = [values[name] if name else None for name in node.input]
        call = NodeCall(
            builder,
            node.op_type,
            inputs,
            dict(map(_attribute, node.attribute)),
            len(node.output),
            opset,
        )
        label = f"`{node.name or node.output[0]}` ({node.op_type})"
        result = builder.attempt(
            _name(node, stored), label, inputs, partial(_apply, node.domain, call)
        )
        values |= dict(
            zip(
                node.output,
                result if isinstance(result, list) else [result] * len(node.output),
                strict=False,
            )
        )
    builder.finish(
        [(one.name if len(graph.output) > 1 else None, values[one.name]) for one in graph.output]
    )
    return builder


def _attribute(attribute: Any) -> tuple[str, Any]:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return attribute.name, numpy_helper.to_array(value)
    return attribute.name, value.decode() if isinstance(value, bytes) else value


def _name(node: Any, stored: dict[str, Any]) -> str | None:
    """The layer's own name, which exporters leave in the weights' names or in the node's."""
    weights = [name for name in node.input if name in stored and name.endswith(".weight")]
    if weights:
        return str(weights[0].removesuffix(".weight"))
    if re.fullmatch(rf"(node_.*|/?{node.op_type}_*\d*)?", node.name):
        return None
    return re.sub(rf"/({node.op_type}|BiasAdd|Conv\dD|convolution)(_+\d+)?$", "", node.name)


def _apply(domain: str, call: NodeCall) -> Any:
    if domain not in ("", "ai.onnx"):
        raise Unsupported(f"operators of the domain {domain} have no row")
    if call.kind == "CastLike" and any(isinstance(x, Tensor) for x in call.inputs):
        return call.inputs[0]
    if any(isinstance(x, Tensor) for x in call.inputs):
        return operator_for(call.kind)(call)
    return fold(call)
