"""Runs an ONNX model in ONNX Runtime, as its users will."""

from collections.abc import Callable, Sequence

import numpy as np
import onnxruntime

from unetspec.engines.base import Arrays
from unetspec.pipeline.arrays import Array


def onnx_runner(model: str | bytes) -> Callable[[Sequence[Array]], Arrays]:
    """Channels last on both sides."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(inputs: Sequence[Array]) -> Arrays:
        feed = {
            one.name: np.moveaxis(x, -1, 1)
            for one, x in zip(session.get_inputs(), inputs, strict=True)
        }
        results = zip(session.get_outputs(), session.run(None, feed), strict=True)
        return {one.name: np.moveaxis(y, 1, -1) for one, y in results}

    return run
