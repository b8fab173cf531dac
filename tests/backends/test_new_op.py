"""One file can add an op, through public calls, and the whole compiler then knows it."""

from math import prod

import numpy as np
import pytest
from pydantic import Field

import unetspec
from tests.prediction.exactness import in_blocks, job_on
from tests.support import codes, noise, report, spec, stored_model
from unetspec import UnetspecError, UsageError
from unetspec.backends import has_emitter, keras_emitter, torch_emitter
from unetspec.backends.code import call
from unetspec.backends.keras.emitters import layer
from unetspec.backends.onnx.model import onnx_model
from unetspec.ir import ops
from unetspec.ir.arguments import Count
from unetspec.ir.ops import (
    OPS,
    Effect,
    Footprint,
    MemoryUse,
    Op,
    Weight,
    register_op,
    unregister_op,
)


class Neighbours(Op):
    """Adds the pixel `distance` further along each axis, times a learned gain per channel."""

    kind = "neighbours"
    needs_axes = True
    fuses = True

    distance: Count = Field(description="How far away that pixel is.")

    def infer(self, inputs, rules):
        return inputs[0]

    def output_channels(self, channels):
        return channels.inputs[0]

    def weights(self, inputs):
        return (Weight("gain", (inputs[0].channels,), "scale"),)

    def macs(self, inputs, output):
        return prod(output)

    def footprints(self, axis, sizes, size):
        return [Footprint(lambda position: (position, position + self.distance))]

    def locality(self):
        return "local"

    def memory_use(self):
        return MemoryUse(backward_keeps="inputs", scratch=1)

    def effect(self):
        return Effect("computes")


TORCH_LAYER = """
class Neighbours(nn.Module):
    def __init__(self, channels: int, distance: int) -> None:
        super().__init__()
        self.gain, self.distance = nn.Parameter(torch.ones(channels)), distance

    def forward(self, x: Tensor) -> Tensor:
        rank = x.ndim - 2
        further = F.pad(x, [0, self.distance] * rank)[(..., *[slice(self.distance, None)] * rank)]
        return x + (further.movedim(1, -1) * self.gain).movedim(-1, 1)
"""

KERAS_LAYER = """
@keras.saving.register_keras_serializable(package="neighbours")
class Neighbours(layers.Layer):
    def __init__(self, distance: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.distance = distance

    def build(self, shape: Sequence[int]) -> None:
        self.gains = self.add_weight(shape[-1:], "ones", name="gains")

    def call(self, x: Any) -> Any:
        rank = len(x.shape) - 2
        padded = ops.pad(x, [(0, 0), *[(0, self.distance)] * rank, (0, 0)])
        return x + padded[(slice(None), *[slice(self.distance, None)] * rank)] * self.gains
"""


@torch_emitter(Neighbours, module=True, helpers=TORCH_LAYER)
def _in_torch(op, site):
    module = site.module(call("Neighbours", site.channels, site.argument("distance")))
    return call(module, site.x)


@keras_emitter(Neighbours, weights={"gain": "gains"}, helpers=KERAS_LAYER)
def _in_keras(op, site):
    return layer(site, "Neighbours", site.argument("distance"))


class NewNorm(ops.Norm, ops.Pointwise):
    """A norm with no emitters."""

    kind = "new_norm"


class NewActivation(ops.FixedActivation):
    """An activation with no emitters."""

    kind = "new_activation"


@pytest.fixture(autouse=True)
def registered():
    """Only for the length of a test, since others go through every op that there is."""
    new = [Neighbours, NewNorm, NewActivation]
    for op in new:
        register_op(op)
    yield
    for op in new:
        unregister_op(op.kind)


NETWORK = spec(
    "op: conv, filters: 4, kernel: 1",
    "name: near, op: neighbours, distance: 9, activation: tanh",
    "op: neighbours, distance: 2, repeat: 2, norm: batch_norm",
    "name: out, op: conv, filters: 1, kernel: 1",
)


def test_it_is_checked_and_counted():
    found = unetspec.loads(NETWORK).check().to_json()
    near = next(row for row in found["layers"] if row["name"] == "near")
    assert (near["parameters"], near["macs"]) == (4, 32 * 32 * 4)
    assert near["receptive_field"] == [10, 10]
    assert found["tiling"]["halo"] == [[0, 13], [0, 13]]
    assert codes(report(spec("op: neighbours"))) == ["missing-key"]
    assert "How far away" in str(unetspec.schema())


def test_it_is_tabled_and_drawn(cli, tmp_path):
    (tmp_path / "net.yaml").write_text(NETWORK)
    assert "distance=9" in cli("table", tmp_path / "net.yaml")[1]
    assert cli("draw", tmp_path / "net.yaml", "-o", tmp_path / "net.svg")[0] == 0
    assert "neighbours" in (tmp_path / "net.svg").read_text("utf-8")


def test_its_helper_is_only_in_code_that_uses_it(backend):
    assert "class Neighbours(" in unetspec.loads(NETWORK).generate(backend)
    assert "Neighbours" not in unetspec.loads(spec("op: relu")).generate(backend)


def test_the_backends_agree_on_it():
    result = unetspec.loads(NETWORK).verify()
    assert result.ok, str(result)
    assert [row.op for row in result.rows].count("neighbours") == 3


def test_its_exact_tiles_equal_one_pass(tmp_path):
    model, image = stored_model(tmp_path, NETWORK, values=None), noise(150, 140)
    one_pass = model.predict(image)  # not in OpenVINO, for which it has no emitter
    tiled = in_blocks(job_on(model, image, tiling="exact"), (48, 40))
    np.testing.assert_allclose(tiled, one_pass, atol=1e-5)


def test_it_has_only_the_emitters_that_it_registered():
    op, network = Neighbours(distance=1), unetspec.loads(spec("op: neighbours, distance: 1"))
    assert [has_emitter(op, name) for name in ("torch", "keras", "onnx")] == [True, True, False]
    with pytest.raises(UnetspecError, match="`neighbours` has no emitter for ONNX"):
        onnx_model(network._compiled.checked(), {})


@pytest.mark.parametrize("backend", ["torch", "keras", "onnx"])
def test_each_built_in_op_has_every_emitter(backend):
    lacking = {kind for kind, op in OPS.items() if not has_emitter(op.model_construct(), backend)}
    assert lacking - {"neighbours"} == {"new_norm", "new_activation"}


@pytest.mark.parametrize("key", ["norm", "activation"])
def test_an_op_without_emitters_does_not_come_out_as_a_relative(key, backend):
    network = unetspec.loads(spec(f"op: conv, filters: 2, kernel: 1, {key}: new_{key}"))
    assert network.check().ok
    with pytest.raises(UnetspecError, match=f"`new_{key}` has no emitter for (PyTorch|Keras)"):
        network.generate(backend)


@pytest.mark.parametrize("left_out", ["kind", *sorted(Op.__abstractmethods__)])
def test_a_class_that_leaves_a_declaration_out_is_refused(left_out):
    members = {name: getattr(Neighbours, name) for name in Op.__abstractmethods__}
    members |= {"kind": "partial", "__doc__": "Partly declared.", "__module__": __name__}
    del members[left_out]
    with pytest.raises(UsageError, match=f"Partial: it does not declare `{left_out}`$"):
        register_op(type("Partial", (Op,), members))
    assert "partial" not in OPS


def test_a_new_norm_must_say_what_it_reads():
    class Vague(ops.Norm):
        kind = "vague"

    with pytest.raises(UsageError, match="a docstring, `footprints` and `locality`"):
        register_op(Vague)


def test_what_would_clash_is_refused():
    class StandardisedConv(ops.Conv):
        """Would have a batch norm folded into it, as if it were a plain convolution."""

        kind = "standardised_conv"

    class Repeated(ops.FixedActivation):
        """Has an argument that a row could never give it."""

        kind = "repeated"
        repeat: Count

    for op, problem in [
        (Neighbours, "`neighbours` is taken"),
        (StandardisedConv, "it extends the op Conv"),
        (Repeated, "`repeat` already means something"),
    ]:
        with pytest.raises(UsageError, match=problem):
            register_op(op)
    with pytest.raises(UsageError, match="already has an emitter for PyTorch"):
        torch_emitter(ops.Relu)(_in_torch)
