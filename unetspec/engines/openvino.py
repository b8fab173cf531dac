"""Runs a network's ONNX form in OpenVINO, whose CPU kernels are the fastest for prediction."""

import sys
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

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


class OpenVinoRunner(Runner):
    backend, device = "openvino", "cpu"
    xp = NUMPY

    def __init__(self, measures: Measures, weights: Arrays, precision: str) -> None:
        self.precision = cpu_precision() if precision == "auto" else precision
        self.measures, self.names = measures, list(measures.graph.outputs)
        core = import_openvino().Core()
        # Left open, the sizes cost 4% in speed, and no image needs compiling for.
        model = core.read_model(onnx_model(measures, weights).SerializeToString())
        settings = {"INFERENCE_PRECISION_HINT": HINTS[self.precision], "ENABLE_CPU_PINNING": False}
        self.request = core.compile_model(model, "CPU", settings).create_infer_request()

    def running(self) -> AbstractContextManager[None]:
        return failures_reported(RuntimeError)

    def forward(self, *inputs: Array) -> dict[str, Array]:
        planes = [np.require(np.moveaxis(x, -1, 1), np.float32, ("C", "W")) for x in inputs]
        results = self.request.infer(planes, share_inputs=True).to_tuple()
        return {name: np.moveaxis(y, 1, -1) for name, y in zip(self.names, results, strict=True)}
