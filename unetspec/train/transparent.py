"""A start for deep networks without skips, which from random kernels settle on a constant.

Each layer begins by passing its input on, so the image reaches the output from the first step.
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from unetspec.ir.graph import Graph
from unetspec.ir.ops import Activation, Convolution, ConvTranspose, Linear, Norm, Sigmoid, Softmax
from unetspec.ir.ops.base import weight_key
from unetspec.pipeline.arrays import Array

DEEPEST_RANDOM = 20  # layers on the shortest way from the input to an output
RANDOM_SHARE = 0.3
KERNEL_SCALE = 6  # a norm undoes it, but each Adam step then turns the kernel less
SHIFT = 2.0  # keeps most values on an activation's linear side
HEAD_SCALE = 0.3


def shortest_depth(graph: Graph) -> int:
    depths = dict.fromkeys(graph.inputs, 0)
    for node, op in graph.ops():
        read = node.inputs[:1] if op.row_arguments else node.inputs
        depths[node.path] = min(depths[path] for path in read) + isinstance(op, Linear)
    return min(depths[path] for path in graph.outputs.values())


def transparent_start(graph: Graph, random: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """New values for each normalised convolution whose `init` the spec leaves open."""
    generator, weights = np.random.default_rng(seed), {}
    readers = {node.inputs[0]: op for node, op in graph.ops()}
    for norm, op in graph.ops():
        layer, after = graph.nodes.get(norm.inputs[0]), readers.get(norm.path)
        if not (layer and isinstance(layer.op, Convolution) and isinstance(op, Norm)):
            continue
        key = weight_key(layer.path, "weight")
        if "init" in layer.op.model_fields_set or layer.op.frozen or key not in random:
            continue
        weights[key] = KERNEL_SCALE * _passing(layer.op, random[key], generator)
        ones = np.ones(layer.op.filters, np.float32)
        if op.affine and isinstance(after, Sigmoid | Softmax | None):
            weights[weight_key(norm.path, "weight")] = HEAD_SCALE * ones
        elif op.affine and isinstance(after, Activation):
            weights[weight_key(norm.path, "bias")] = SHIFT * ones
    return weights


def _passing(op: Convolution, kernel: Array, generator: np.random.Generator) -> Array:
    """Rotates the channels at the centre tap, or interpolates them if it enlarges."""
    rows, columns, *sizes = kernel.shape
    basis = np.linalg.qr(generator.standard_normal((max(rows, columns), min(rows, columns))))[0]
    rotation = basis if rows >= columns else basis.T
    if isinstance(op, ConvTranspose):
        tents = [1 - abs(np.arange(k) - (k - 1) / 2) / ((k + 1) // 2) for k in sizes]
        return np.asarray(reduce(np.multiply.outer, tents, rotation), np.float32)
    passing = RANDOM_SHARE * kernel
    passing[:, :, *((k - 1) // 2 for k in sizes)] += rotation * max(rows / columns, 1) ** 0.5
    return passing
