"""Chooses what runs a trained network: the fastest that is installed, unless one is asked for."""

from importlib.util import find_spec

from unetspec.analysis.measures import Measures
from unetspec.backends import has_emitter
from unetspec.diagnostics import UsageError
from unetspec.engines import choose_backend, open_engine, sees_gpu
from unetspec.engines.base import Arrays, Placement, Runner
from unetspec.extras import missing_extra
from unetspec.hardware import cpu_precision
from unetspec.ir.ops import GlobalPool, MaxUnpool
from unetspec.passes.inference import for_inference


def open_runner(
    measures: Measures,
    weights: Arrays,
    wanted: str | None,
    preferred: str | None,
    placement: Placement,
) -> Runner:
    """`preferred` is the framework to take if both are installed and OpenVINO does not suit."""
    measures, weights = for_inference(measures, weights)
    obstacle = _openvino_obstacle(measures, placement)
    if wanted == "openvino" and obstacle:
        raise UsageError(f"OpenVINO {obstacle}")
    backend = choose_backend(None if wanted == "openvino" else wanted, preferred)
    is_installed = find_spec("openvino") and find_spec("onnx")
    if wanted is None and is_installed and not obstacle:
        takes_gpu = placement.device == "auto" and sees_gpu(backend)
        wanted = backend if takes_gpu else "openvino"
    if wanted == "openvino":
        with missing_extra("openvino", "the openvino backend"):
            from unetspec.engines.openvino import OpenVinoRunner

            return OpenVinoRunner(measures, weights, placement.precision)
    engine = open_engine(measures, backend, placement)
    engine.set_weights(weights)
    engine.for_prediction()
    return engine


def _openvino_obstacle(measures: Measures, placement: Placement) -> str | None:
    if placement.device not in ("auto", "cpu"):
        return "is used on the CPU only"
    if placement.precision not in ("auto", "float32", cpu_precision()):
        return f"has no {placement.precision} on this processor"
    for node, op in measures.graph.ops():
        if not has_emitter(op, "onnx"):
            return f"cannot run `{node.path}`, since `{op.kind}` has no ONNX emitter"
        # It lacks the first. On random specs, version 2026.5 got some uses of the others wrong.
        if isinstance(op, MaxUnpool | GlobalPool) or not measures.inference.shapes[node.path].rank:
            return f"is not used for `{node.path}` ({op.kind})"
    return None
