"""What an output's numbers mean, and how they become labels or probabilities."""

from typing import NamedTuple

import numpy as np

from unetspec.analysis.measures import Measures
from unetspec.data.intensity import ValueRange
from unetspec.data.stored import Array
from unetspec.diagnostics import UnetspecError, counted
from unetspec.ir.graph import Graph
from unetspec.ir.ops import LogSoftmax, Op, Relu, Sigmoid, Softmax, Tanh


class LabelHead(NamedTuple):
    """Logits with one channel per class, or with one per foreground class, each on its own."""

    exclusive: bool

    def classes(self, logits: Array) -> Array:
        # A loop over the few channels is far quicker than argmax along a short last axis.
        channels = list(np.moveaxis(logits, -1, 0))
        best = channels.pop(0) if self.exclusive else np.float32(0)
        classes = np.zeros(logits.shape[:-1], np.uint8)
        for index, channel in enumerate(channels, start=1):
            np.maximum(classes, (channel > best) * np.uint8(index), out=classes)
            best = np.maximum(best, channel) if index < len(channels) else best
        return classes

    def probabilities(self, logits: Array) -> Array:
        from scipy import special

        return np.asarray(special.softmax(logits, -1) if self.exclusive else special.expit(logits))


def final_op(graph: Graph, output: str) -> Op | None:
    return graph.nodes[graph.outputs[output]].op


def channels_for(graph: Graph, output: str, classes: int) -> int:
    return classes - isinstance(final_op(graph, output), Sigmoid)


def is_one_logit(measures: Measures, output: str, classes: int) -> bool:
    """Whether it tells two classes apart by one channel with no activation."""
    channels = measures.inference.shapes[measures.graph.outputs[output]].channels
    bare = not isinstance(final_op(measures.graph, output), Sigmoid | Softmax | LogSoftmax)
    return bare and (channels, classes) == (1, 2)


def label_head(measures: Measures, output: str, classes: int) -> LabelHead:
    graph = measures.graph
    channels = measures.inference.shapes[graph.outputs[output]].channels
    if is_one_logit(measures, output, classes):
        return LabelHead(exclusive=False)
    wanted = channels_for(graph, output, classes)
    if channels != wanted:
        raise UnetspecError(
            f"the output `{output}` has {counted(channels, 'channel')}, but {classes} label values "
            f"need {wanted}; give the spec a `classes` param, and use it for that row's filters"
        )
    return LabelHead(exclusive=wanted == classes)


def image_range(graph: Graph, output: str) -> ValueRange:
    op = final_op(graph, output)
    return (
        "signed"
        if isinstance(op, Tanh)
        else "unit"
        if isinstance(op, Sigmoid | Relu)
        else "normalised"
    )


def require_image_to_image(measures: Measures, output: str) -> None:
    graph = measures.graph
    if len(graph.inputs) > 1:
        raise UnetspecError(
            f"{graph.program.name} has several inputs; only networks with one "
            "are trained and run on images"
        )
    rank = measures.inference.shapes[graph.outputs[output]].rank
    if not rank or rank != len(measures.sized.sizes):
        raise UnetspecError(
            f"the output `{output}` does not have the input's spatial axes; only networks "
            "that map an image to an image are trained and run on images"
        )
