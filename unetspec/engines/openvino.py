"""Runs a network's ONNX form in OpenVINO, whose CPU kernels are the fastest for prediction."""

import sys
from contextlib import AbstractContextManager
from threading import Lock
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from unetspec.analysis.measures import Measures
from unetspec.backends.onnx.model import onnx_model
from unetspec.engines.base import Arrays, Runner, failures_reported
from unetspec.hardware import cpu_precision
from unetspec.pipeline.arrays import NUMPY, Array

HINTS = {"float32": "f32", "bfloat16": "bf16"}
CONVERTER = "openvino.tools.ovc"


def import_openvino() -> Any:
    """Without its converter, which we do not use, and which sends telemetry as it is imported."""
    blocks = CONVERTER not in sys.modules
    if blocks:
        sys.modules[CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if blocks:
            del sys.modules[CONVERTER]
    return openvino


def _resize_lines_as_planes(model: ModelProto) -> None:
    """OpenVINO has been seen to get linear resampling wrong in 1D, but never in 2D."""
    nodes, last = [], "resize/last_axis"
    model.graph.initializer.append(numpy_helper.from_array(np.array([3], np.int64), last))
    for node in model.graph.node:
        if node.op_type != "Resize":
            nodes.append(node)
            continue
        source, result = node.input[0], node.output[0]
        node.input[0], node.output[0] = f"{result}/plane", f"{result}/resized"
        node.attribute.append(helper.make_attribute("axes", [0, 1, 2]))
        nodes.append(helper.make_node("Unsqueeze", [source, last], [node.input[0]]))
        nodes += [node, helper.make_node("Squeeze", [node.output[0], last], [result])]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


class OpenVinoRunner(Runner):
    backend, device = "openvino", "cpu"
    xp = NUMPY

    def __init__(self, measures: Measures, weights: Arrays, precision: str) -> None:
        self.precision = cpu_precision() if precision == "auto" else precision
        self.measures, self.names = measures, list(measures.graph.outputs)
        core = import_openvino().Core()
        # Left open, the sizes cost 4% in speed, and no image needs compiling for.
        graph = onnx_model(measures, weights)
        if len(measures.sized.sizes) == 1:
            _resize_lines_as_planes(graph)
        model = core.read_model(graph.SerializeToString())
        settings = {"INFERENCE_PRECISION_HINT": HINTS[self.precision], "ENABLE_CPU_PINNING": False}
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()
        self.lock = Lock()  # a request serves one call at a time

    def running(self) -> AbstractContextManager[None]:
        return failures_reported(RuntimeError)

    def forward(self, *inputs: Array) -> dict[str, Array]:
        planes = [np.require(np.moveaxis(x, -1, 1), np.float32, ("C", "W")) for x in inputs]
        with self.lock:
            results = self.request.infer(planes, share_inputs=True).to_tuple()
        return {name: np.moveaxis(y, 1, -1) for name, y in zip(self.names, results, strict=True)}
