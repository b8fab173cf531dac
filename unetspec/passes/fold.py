"""Removes the work that inference does not need."""

from dataclasses import replace

import numpy as np

from unetspec.ir.ops import BatchNorm, ConvTranspose, Dropout, Linear
from unetspec.passes.weighted import Weighted


def drop_dropout(net: Weighted) -> Weighted:
    sources, nodes = dict[str, str](), {}
    for node, op in net.graph.ops():
        inputs = tuple(sources.get(path, path) for path in node.inputs)
        is_idle = isinstance(op, Dropout) and node.path not in net.graph.outputs.values()
        sources |= {node.path: inputs[0]} if is_idle else {}
        nodes[node.path] = [] if is_idle else [replace(node, inputs=inputs)]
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
        if not (isinstance(op, BatchNorm) and layer and isinstance(layer.op, Linear)):
            continue
        own, kernel = net.weights, net.weights[f"{layer.path}.weight"]
        deviation = np.sqrt(own[f"{node.path}.running_var"] + np.float32(op.epsilon))
        scale = own.get(f"{node.path}.weight", 1) / deviation
        centred = own.get(f"{layer.path}.bias", 0) - own[f"{node.path}.running_mean"]
        after_filters = kernel.ndim - 1 - isinstance(layer.op, ConvTranspose)
        weights[f"{node.path}.weight"] = kernel * scale.reshape(-1, *[1] * after_filters)
        weights[f"{node.path}.bias"] = centred * scale + own.get(f"{node.path}.bias", 0)
        nodes[node.path] = [
            replace(layer, path=node.path, op=layer.op.model_copy(update={"bias": True}))
        ]
    return net.rewritten(nodes, weights)
