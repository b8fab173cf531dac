"""The form that `predict` runs gives what the spec's own does."""

import random

import numpy as np
import pytest

import unetspec
from tests.random_specs import NORMS, Drawer, compiled
from tests.support import TINY, noise, python, spec, stored_model
from unetspec.analysis.cost import count_macs
from unetspec.analysis.measures import Measures
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Placement
from unetspec.engines.runners import open_runner
from unetspec.passes.inference import PASSES, for_inference
from unetspec.passes.weighted import Weighted
from unetspec.verify import compare_outputs, random_weights, two_sizes


def random_spec(seed):
    # A large epsilon keeps a norm of a constant from blowing its rounding up.
    return compiled(
        Drawer(seed).spec() | {"defaults": {norm: {"epsilon": 0.1} for norm in NORMS}}
    ).checked()


def random_decoder(seed):
    """An enlargement, perhaps a concat, and a convolution: rare in the random specs."""
    chance = random.Random(seed)
    rank = chance.randint(1, 3)
    factor = [chance.choice([1, 2, 2, 3]) for _ in range(rank)]
    up = chance.choice(
        [
            f"op: upsample, factor: {factor}",
            f"op: conv_transpose, filters: 6, kernel: {factor}, stride: {factor}, "
            f"bias: {chance.random() < 0.5}",
        ]
    )
    padding = chance.choice(["valid", "same", 1, [[0, 2]] * rank])
    joined = chance.sample(["prev", "image", "top"], 2)
    rows = [
        "name: top, op: conv, filters: 3, kernel: 1",
        f"op: conv, filters: 4, kernel: {factor}, stride: {factor}",
        *["op: conv, filters: 4, kernel: 3"] * (crops := chance.random() < 0.5),
        up,
        *[
            f"op: concat, from: {[*dict.fromkeys([*joined, 'prev'])]}, fit: "
            f"{'crop' if crops else 'none'}"
        ]
        * (chance.random() < 0.8),
        f"op: conv, filters: 5, kernel: {chance.choice([3, 3, 4, 5])}, padding: {padding}, "
        f"bias: {chance.random() < 0.5}, norm: batch_norm",
    ]
    return unetspec.loads(spec(*rows, shape=[*[24] * rank, 2]))._compiled.checked()


def worst(measures, weights, run):
    reference = open_engine(measures, "torch", REFERENCE)
    reference.set_weights(weights)
    found = (
        compare_outputs(
            measures.inference.at(sizes),
            lambda x: (reference.run(*x), run(*x)),
            np.random.default_rng(0),
            2,
        )
        for sizes in two_sizes(measures)
    )
    return max(value for own in found for value in own.values())


@pytest.mark.parametrize("draw", [random_spec, random_decoder])
@pytest.mark.parametrize("seed", range(300, 340))
def test_each_pass_keeps_the_outputs(draw, seed):
    measures = draw(seed)
    weights = random_weights(measures, np.random.default_rng(0))
    for rewrite in PASSES:
        net = rewrite(Weighted(measures.graph, weights))
        engine = open_engine(Measures(net.graph, measures.sized.sizes), "torch", REFERENCE)
        engine.set_weights(net.weights)
        assert worst(measures, weights, engine.run) < 1e-4, rewrite.__name__


@pytest.mark.parametrize("draw", [random_spec, random_decoder])
@pytest.mark.parametrize("seed", range(300, 340))
def test_the_default_runner_gives_the_specs_outputs(draw, seed):
    measures = draw(seed)
    weights = random_weights(measures, np.random.default_rng(0))
    assert (
        worst(
            measures,
            weights,
            open_runner(measures, weights, None, None, Placement("cpu", "float32")).run,
        )
        < 1e-4
    )


def test_what_the_passes_leave_of_the_3d_unet():
    measures = unetspec.load("unet3d", width=4)._compiled.checked()
    fast, _ = for_inference(measures, random_weights(measures, np.random.default_rng(0)))
    assert not {op.kind for _, op in fast.graph.ops()} & {"batch_norm", "concat"}
    before, after = (count_macs(own.sized, own.graph.nodes.values()) for own in (measures, fast))
    assert after < 0.95 * before


@pytest.mark.parametrize("to", ["torch", "keras", "onnx"])
def test_the_optimised_export(to, cli, tmp_path):
    stored_model(tmp_path / "model", unetspec.load("unet3d").text, None, width=2)
    assert cli("export", tmp_path / "model", "--to", to, "--optimize", "-o", tmp_path)[0] == 0
    assert (
        b"BatchNorm" not in (tmp_path / ("model.onnx" if to == "onnx" else "model.py")).read_bytes()
    )


def test_openvino_is_taken_by_default_and_sends_nothing(tmp_path):
    stored_model(tmp_path, TINY)
    code = (
        "import sys, unetspec; unetspec.load_model(sys.argv[1], "
        "device='cpu').predict([[1, 2]]); print(*sys.modules)"
    )
    loaded = python("-c", code, tmp_path).stdout.split()
    assert "openvino" in loaded and not {"torch", "keras", "openvino_telemetry"} & set(loaded)


def test_what_openvino_lacks_goes_to_a_framework(tmp_path):
    model = stored_model(
        tmp_path, spec("name: p, op: max_pool, kernel: 2", "op: max_unpool, indices: p"), None
    )
    assert np.count_nonzero(model.predict(noise(8, 8))) == 16
    with pytest.raises(unetspec.UsageError, match="max_unpool"):
        model.predict(noise(8, 8), backend="openvino")
