"""Removes the work that inference does not need."""

from dataclasses import replace

import numpy as np

from unetspec.ir.graph import Node
from unetspec.ir.ops import BatchNorm, Conv, ConvTranspose, Dense, Linear, weight_key
from unetspec.passes.weighted import Weighted

# Named one by one: a layer that standardised its kernel, say, would undo the folding.
FOLDABLE = (Conv, ConvTranspose, Dense)


def drop_dropout(net: Weighted) -> Weighted:
    sources, nodes = dict[str, str](), dict[str, list[Node]]()
    for node, op in net.graph.ops():
        inputs = tuple(sources.get(path, path) for path in node.inputs)
        if op.effect().action == "passes_on" and node.path not in net.graph.outputs.values():
            sources[node.path], nodes[node.path] = inputs[0], []
        else:
            nodes[node.path] = [replace(node, inputs=inputs)]
    return net.rewritten(nodes, {})


def skip_initialisers(net: Weighted) -> Weighted:
    """Random kernels take seconds to draw, only to be replaced."""
    layers = ((node, op) for node, op in net.graph.ops() if isinstance(op, Linear))
    return net.rewritten(
        {
            node.path: [replace(node, op=op.model_copy(update={"init": "zeros"}))]
            for node, op in layers
        },
        {},
    )


def fold_norms(net: Weighted) -> Weighted:
    """A batch norm becomes part of the layer before it."""
    nodes, weights = {}, {}
    for node, op in net.graph.ops():
        layer = net.private_input(node)
        if not (isinstance(op, BatchNorm) and layer and isinstance(layer.op, FOLDABLE)):
            continue
        own, kernel = net.weights, net.weights[weight_key(layer.path, "weight")]
        deviation = np.sqrt(own[weight_key(node.path, "running_var")] + np.float32(op.epsilon))
        scale = own.get(weight_key(node.path, "weight"), 1) / deviation
        centred = (
            own.get(weight_key(layer.path, "bias"), 0) - own[weight_key(node.path, "running_mean")]
        )
        filter_axis = 1 if isinstance(layer.op, ConvTranspose) else 0
        after_filters = kernel.ndim - 1 - filter_axis
        weights[weight_key(node.path, "weight")] = kernel * scale.reshape(-1, *[1] * after_filters)
        weights[weight_key(node.path, "bias")] = centred * scale + own.get(
            weight_key(node.path, "bias"), 0
        )
        nodes[node.path] = [
            replace(layer, path=node.path, op=layer.op.model_copy(update={"bias": True}))
        ]
    return net.rewritten(nodes, weights)
