import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import unetspec
from tests.random_specs import GEOMETRY, Drawer, compiled
from tests.support import report, spec
from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.tiling import Tiling, tiling
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE

# Parameters and running statistics of the public implementations that the specs cite.
PUBLISHED = {
    "unet2d": (2161361, 2944), "unet3d": (19074627, 4672), "dual_decoder": (7475646, 9896),
    "unet3d_cascade": (19072712, 6464), "unet2015": (31030658, 0), "vnet": (61982682, 0),
    "attention_unet3d": (6473322, 4800), "unetpp": (9041601, 0), "unet3plus": (26971777, 13056),
    "resunet": (13043009, 9088), "segnet": (29449355, 15872), "pix2pix": (54413955, 9856),
    "patchgan": (2768705, 1792), "nnunet3d": (30377428, 0), "basic_unet3d": (5749410, 0),
    "wave_unet": (10263028, 0), "vgg16": (138357544, 0), "resnet18": (11689512, 9600),
}  # fmt: skip


def test_those_are_all_the_bundled_specs():
    assert set(unetspec.list_specs()) == PUBLISHED.keys()


@pytest.mark.parametrize("name", PUBLISHED)
def test_counts_shapes_and_macs_are_pytorchs(name):
    network = unetspec.load(name)
    found = network.check()
    assert {d.severity for d in found.diagnostics} <= {"note"}
    assert (found.parameters.trainable, found.parameters.running_stats) == PUBLISHED[name]
    *sizes, channels = next(iter(found.inputs.values()))
    with torch.device("meta"):
        model = network.build("torch").eval()
        with FlopCounterMode(display=False) as counter:
            result = model(torch.empty(1, channels, *sizes))
    assert sum(p.numel() for p in model.parameters()) == found.parameters.trainable
    assert counter.get_total_flops() == 2 * found.macs
    results = result.values() if isinstance(result, dict) else [result]
    assert [y.movedim(1, -1).shape[1:] for y in results] == list(found.outputs.values())


def test_frozen_and_unused_weights():
    text = spec(
        "op: conv, filters: 4, kernel: 3",
        "op: conv, from: image, filters: 2, kernel: 1, frozen: true, norm: batch_norm",
    )
    assert report(text).parameters._asdict() == {
        "trainable": 4,
        "frozen": 4,
        "running_stats": 4,
        "total": 12,
        "without_norm": 4,
    }


def field_by_gradients(measures):
    """With positive weights and averages only, a gradient is nonzero on just the field."""
    (n,) = measures.sized.sizes
    engine = open_engine(measures, "torch", REFERENCE)
    engine.set_weights(
        {
            key: np.ones(shape, np.float32)
            for key, shape in weight_shapes(measures.inference).items()
        }
    )
    ((name, path),) = measures.graph.outputs.items()
    length, channels = measures.sized.concrete(path)
    positions = np.arange(length // 3, length - length // 3)
    cotangent = np.zeros((len(positions), length, channels), np.float32)
    cotangent[np.arange(len(positions)), positions] = 1
    image = np.ones((len(positions), n, measures.sized.concrete("image")[-1]), np.float32)
    (gradient,) = engine.gradients([image], {name: cotangent}).inputs
    touched = [np.flatnonzero(row.sum(-1) > 1e-7 * row.max()) for row in gradient]
    return max((t[-1] - t[0] + 1 for t in touched if len(t)), default=0)


def test_the_receptive_field_is_what_gradients_show():
    kinds = {k: w for k, w in GEOMETRY.items() if k not in ("max_pool", "max_unpool", "resize")}
    compared = 0
    for seed in range(120):
        drawn = Drawer(seed, kinds, rank=1, blocks=False).spec(rows=5)
        for row in drawn["layers"]:
            row.pop("align_corners", None)
            row.update({"factor": 2} if row["op"] == "upsample" else {})
        measures = compiled(drawn | {"outputs": drawn["outputs"][:1]}).measures((432,))
        if not (measures.runs and isinstance(tiling(measures), Tiling)):
            continue
        (path,) = measures.graph.outputs.values()
        (field,) = measures.receptive_field(path)
        if field < 140 and 72 <= measures.sized.shapes[path][0] <= 900:
            assert field == field_by_gradients(measures), seed
            compared += 1
    assert compared > 30


def test_the_field_is_unknown_once_an_op_sees_the_whole_image():
    found = unetspec.check("resnet18")
    assert [layer.receptive_field for layer in found.layers[-3:]] == [[435, 435], None, None]
    assert found.to_json()["tiling"] == {
        "exact": False,
        "row": "global_avg_pool_1",
        "reason": "sees the whole image",
    }


def test_tiling_facts():
    assert unetspec.check("unet3d").to_json()["tiling"] == {
        "exact": True,
        "halo": [[44, 44]] * 3,
        "alignment": [8] * 3,
    }
    corners = report(spec("name: up, op: upsample, factor: 2, mode: linear, align_corners: true"))
    assert corners.tiling.row == "up" and "corners" in corners.tiling.reason


def test_memory_grows_with_the_batch():
    one, four = (unetspec.check("unet2d", batch=batch) for batch in (1, 4))
    weights = 4 * one.parameters.total
    assert four.memory.inference - weights == 4 * (one.memory.inference - weights)
    assert one.memory.inference < one.memory.training < four.memory.training
