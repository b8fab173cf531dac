import numpy as np
import pytest
import torch

import unetspec
from tests.differential import ILL_CONDITIONED, compare, compare_spec
from tests.support import TINY, engine_for, noise, spec, stored_model
from unetspec.passes import isolate_ops
from unetspec.verify import both_engines, difference, op_cases, random_weights


@pytest.mark.filterwarnings("ignore:You are using a softmax")
@pytest.mark.parametrize("seed", [938, *range(1000, 1040)])
def test_random_specs(seed):
    assert compare(seed)


def chain(shape, *rows):
    return {"name": "chain", "inputs": {"image": shape}, "layers": list(rows)}


CONV = {"op": "conv", "filters": 4, "kernel": 1}
# The bias's gradient is a sum of 72,000 terms, which are the same all over an image.
LONG_SUM = chain([30, 40, 30, 2], CONV, {"op": "global_avg_pool"}, {"op": "rescale", "factor": 9})
NORMALISED_CONSTANT = chain(
    [7, 9, 2],
    {"op": "global_avg_pool", "keep_axes": True},
    {"op": "resize", "like": "image", "mode": "linear"},
    {"op": "instance_norm", "affine": False},
)


@pytest.mark.parametrize("draw", [LONG_SUM, NORMALISED_CONSTANT])
def test_rounding_is_not_taken_for_a_disagreement(draw):
    assert compare_spec(draw, seed=0) >= {"global_avg_pool", ILL_CONDITIONED}


@pytest.mark.parametrize("draw", [chain([9, 9, 9, 2], CONV), LONG_SUM])
def test_a_gradient_that_is_a_hundredth_off_is_not_taken_for_rounding(draw, monkeypatch):
    def forward(self, x):
        bias = self.bias + (self.bias - self.bias.detach()) / 100
        return self._conv_forward(x, self.weight, bias)

    monkeypatch.setattr(torch.nn.Conv3d, "forward", forward)
    with pytest.raises(AssertionError, match=r"gradient of .*bias differs"):
        compare_spec(draw, seed=0)


def test_another_convention_at_a_tie_is_not_taken_for_rounding(monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "relu", lambda x, **_: torch.where(x >= 0, x, 0))
    with pytest.raises(AssertionError, match=r"gradient of .* differs"):
        compare_spec(chain([9, 9, 2], {"op": "relu"}), seed=0)


@pytest.mark.parametrize(
    ("name", "size"), [("unet2d", (48, 32)), ("dual_decoder", (43, 70)), ("unet3d", (92, 93, 100))]
)
def test_the_three_sources_agree_to_1e5(name, size):
    measures = unetspec.load(name, width=2, channels=1)._compiled.checked()
    engines = both_engines(measures, random_weights(measures, np.random.default_rng(0)))
    a, b = (engine.run(noise(1, *size, 1)) for engine in engines)
    assert all(a[output].std() > 1e-4 and difference(a[output], b[output]) < 1e-5 for output in a)


@pytest.mark.parametrize("name", ["segnet", "resnet18", "basic_unet3d"])
def test_bundled_specs_verify(name):
    assert unetspec.load(name, width=2).verify().ok


def test_a_large_network_is_verified_a_few_ops_at_a_time(monkeypatch):
    network = unetspec.loads(TINY)
    monkeypatch.setattr("unetspec.passes.isolate.VALUES_AT_ONCE", 30_000)
    result = network.verify()
    assert result.ok and [row.path for row in result.rows] == list(network._compiled.graph.nodes)


def test_weights_count_towards_the_ops_that_are_verified_at_once(monkeypatch):
    monkeypatch.setattr("unetspec.passes.isolate.VALUES_AT_ONCE", 15_000)
    text = spec("op: dense, units: 100, repeat: 3", shape="[100]")
    sized = unetspec.loads(text)._compiled.checked().sized
    assert [len(graph.outputs) for graph in isolate_ops(sized)] == [1, 1, 1]


def test_a_large_convolution_is_verified_on_a_slab_with_the_same_ends(monkeypatch):
    monkeypatch.setattr("unetspec.passes.isolate.VALUES_AT_ONCE", 1000)
    row = "op: conv, filters: 2, kernel: 3, stride: 3, padding: same"
    network = unetspec.loads(spec(row, shape="[101, 9, 9, 2]"))
    (graph,) = isolate_ops(network._compiled.checked().sized)
    assert [one.shape for one in graph.inputs.values()] == [(14, 9, 9, 2)]
    assert network.verify([101, 9, 9]).ok


def test_a_large_op_meets_both_images_one_at_a_time(monkeypatch):
    monkeypatch.setattr("unetspec.verify.LARGE", 100)
    network = unetspec.loads(spec("name: r, op: relu", shape="[8, 8, 2]"))
    cases = op_cases(network._compiled.checked().sized, np.random.default_rng(0))
    flat, plain = (case.inputs[0] for case in cases)
    assert len(flat) == len(plain) == 1 and not flat.all() and plain.all()
    assert network.verify().ok
    # This differs only at zero, which only the first image has.
    monkeypatch.setattr(torch.nn.functional, "relu", lambda x, **_: torch.where(x >= 0, x, 0))
    assert [(row.path, row.ok) for row in network.verify().rows] == [("r", False)]


def test_a_difference_is_found_in_any_piece_and_any_layout(monkeypatch):
    monkeypatch.setattr("unetspec.verify.COMPARED_AT_ONCE", 4)
    a = np.arange(21, dtype=np.float32).reshape(3, 7)
    b = np.asfortranarray(a)
    assert difference(a, b) == 0
    b[0, 5] += 2
    assert difference(a, b) == pytest.approx(0.1)
    b[2, 6] = np.nan
    assert difference(a, b) == np.inf


def test_training_mode_agrees():
    measures = unetspec.loads(TINY)._compiled.checked()
    engines = list(both_engines(measures, random_weights(measures, np.random.default_rng(0))))
    x = noise(2, 16, 16, 1) * (np.arange(16) > 7)[:, None, None]
    a, b = (
        engine.gradients([x.astype(np.float32)], {"mask": noise(2, 16, 16, 1, seed=1)}, True)
        for engine in engines
    )
    assert difference(a.outputs["mask"], b.outputs["mask"]) < 1e-5
    assert max(difference(a.weights[key], b.weights[key], floor=1) for key in a.weights) < 1e-4
    assert difference(*(engine.weights()["top.norm.running_mean"] for engine in engines)) < 1e-5


def test_3d_max_pool_gives_a_tie_to_the_first_voxel(backend):
    x = np.ones((1, 2, 2, 2, 1), np.float32)
    engine = engine_for(spec("name: p, op: max_pool, kernel: 2", shape="[2, 2, 2, 1]"), backend)
    assert engine.gradients([x], {"p": x[:, :1, :1, :1]}).inputs[0].ravel().tolist() == [
        1,
        *[0] * 7,
    ]


@pytest.mark.parametrize("depth", [5, 7])
def test_a_deep_strided_3d_kernel_has_the_right_gradient(depth):
    text = spec(
        "op: conv, filters: 3, kernel: [7, 3, 3], stride: 2, padding: same",
        shape=f"[{depth}, 4, 2, 8]",
    )
    assert unetspec.loads(text).verify([depth, 4, 2]).ok


@pytest.mark.parametrize("target", ["amount: 1", "like: big"])
def test_a_3d_pad_survives_tensorflows_fusion_with_a_same_convolution(target):
    rows = [
        "name: big, op: upsample, factor: 2",
        f"op: pad, from: image, {target}",
        "op: conv, filters: 2, kernel: 3, padding: same",
    ]
    assert unetspec.loads(spec(*rows, shape="[4, 4, 4, 2]")).verify(4).ok


def test_a_repeat_whose_first_round_differs():
    text = spec("op: global_avg_pool", "op: add, from: [prev, image], repeat: 3")
    assert unetspec.loads(text).verify().ok


def test_verify_names_the_first_row_that_differs(cli, tmp_path, monkeypatch):
    stored_model(tmp_path, TINY)
    assert cli("verify", tmp_path)[0] == 0
    original = torch.nn.ConvTranspose2d.forward
    monkeypatch.setattr(
        torch.nn.ConvTranspose2d, "forward", lambda self, x: original(self, x).roll(1, -1)
    )
    status, out, _ = cli("verify", tmp_path, "--input", "16x24")
    assert status == 1 and "at 16×24, first in `conv_transpose_1`" in out


def test_basic_unet3d_is_monais():
    from monai.networks.nets import BasicUNet

    theirs, ours = BasicUNet().eval(), unetspec.load("basic_unet3d").build("torch").eval()
    with torch.no_grad():
        for a, b in zip(theirs.parameters(), ours.parameters(), strict=True):
            b.copy_(a.add_(0.2 * torch.randn_like(a) * (a.ndim == 1)))
        x = torch.randn(1, 1, 33, 19, 37)
        torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)
