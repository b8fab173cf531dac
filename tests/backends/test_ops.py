"""Pins every op on both backends to its definition, since two backends can be wrong together."""

import json

import numpy as np
import pytest

import unetspec
from tests.backends import reference
from tests.support import engine_for, noise, spec
from unetspec.ir.ops import OPS
from unetspec.verify import random_weights

SIZES = {1: (11,), 2: (7, 8), 3: (5, 6, 7)}


def written(padding, rank):
    return padding if isinstance(padding, str) else [list(padding)] * rank


def linear_cases(rank):
    for k, s, d, padding, g in [
        (3, 2, 1, "same", 1),
        (4, 1, 1, "same", 2),
        (2, 2, 2, "valid", 1),
        (3, 2, 1, (1, 1), 8),
        (2, 1, 3, (2, 0), 1),
    ]:
        row = {
            "op": "conv",
            "filters": 8,
            "kernel": k,
            "stride": s,
            "dilation": d,
            "padding": written(padding, rank),
            "groups": g,
        }
        yield row, lambda x, w, a=(s, d, padding, g): reference.conv(x, w("weight"), w("bias"), *a)
    for k, s, d, padding, e in [
        (3, 2, 1, "same", 0),
        (1, 2, 1, "valid", 0),
        (3, 2, 1, (1, 1), 1),
        (2, 2, 2, "same", 0),
        (2, 3, 1, (3, 0), 2),
    ]:
        row = {
            "op": "conv_transpose",
            "filters": 2,
            "kernel": k,
            "stride": s,
            "dilation": d,
            "padding": written(padding, rank),
            "output_padding": e,
        }
        yield (
            row,
            lambda x, w, a=(s, d, padding, e): reference.conv_transpose(
                x, w("weight"), w("bias"), *a
            ),
        )
    yield {"op": "dense", "units": 3}, lambda x, w: x @ w("weight").T + w("bias")


def pool_cases(rank):
    geometries = [
        (2, 2, "valid", False),
        (3, 2, "same", False),
        (3, 2, (1, 1), True),
        (3, 3, (0, 1), True),
    ]
    for index, geometry in enumerate(geometries):
        k, s, padding, ceil = geometry
        row = {"kernel": k, "stride": s, "padding": written(padding, rank), "ceil": ceil}
        yield {"op": "avg_pool", **row}, lambda x, w, g=geometry: reference.pool(x, "avg_pool", *g)
        yield (
            {"op": "max_pool", "name": f"pool{index}", **row},
            lambda x, w, g=geometry: reference.pool(x, "max_pool", *g),
        )
        unpool = {"op": "max_unpool", "from": f"pool{index}", "indices": f"pool{index}"}
        yield (
            unpool,
            lambda x, w, g=geometry: reference.unpool(reference.pool(x, "max_pool", *g), x, *g),
        )
    axes = tuple(range(rank))
    yield {"op": "global_avg_pool", "name": "mean"}, lambda x, w: x.mean(axes)
    yield {"op": "global_max_pool", "keep_axes": True}, lambda x, w: x.max(axes, keepdims=True)


def size_cases(rank):
    size, small = SIZES[rank], [n // 2 for n in SIZES[rank]]
    for mode, corners in [("nearest", False), ("linear", False), ("linear", True)]:
        for row, wanted in [
            ({"op": "upsample", "factor": 3}, [3 * n for n in size]),
            ({"op": "resize", "size": 9}, [9] * rank),
            ({"op": "resize", "like": "pool0"}, small),
        ]:
            yield (
                {**row, "mode": mode, "align_corners": corners},
                lambda x, w, a=(wanted, mode, corners): reference.resample(x, *a),
            )
    centre = tuple(slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(size, small, strict=True))
    yield {"op": "crop", "name": "middle", "like": "pool0"}, lambda x, w: x[centre]
    yield {"op": "crop", "like": "pool0", "offset": 0}, lambda x, w: x[tuple(map(slice, small))]
    yield {"op": "crop", "amount": [[2, 1]] * rank}, lambda x, w: x[(slice(2, -1),) * rank]
    around = [(part.start, n - part.stop) for part, n in zip(centre, size, strict=True)]
    yield (
        {"op": "pad", "from": "middle", "like": "image"},
        lambda x, w: np.pad(x[centre], [*around, (0, 0)]),
    )
    for mode, name in [("zeros", "constant"), ("reflect", "reflect"), ("replicate", "edge")]:
        yield (
            {"op": "pad", "amount": [[3, 2]] * rank, "mode": mode},
            lambda x, w, m=name: np.pad(x, [*[(3, 2)] * rank, (0, 0)], m),
        )
    yield (
        {"op": "concat", "from": ["middle", "image"], "fit": "crop"},
        lambda x, w: np.tile(x[centre], 2),
    )
    yield (
        {"op": "add", "from": ["image", "middle", "mean"], "fit": "crop"},
        lambda x, w: 2 * x[centre] + x.mean(tuple(range(rank))),
    )


def other_cases(rank):
    def affine(y, w):
        return y * w("weight") + w("bias")

    for kind, function in reference.ACTIVATIONS.items():
        yield {"op": kind}, lambda x, w, f=function: f(x)
    yield {"op": "prelu"}, lambda x, w: np.where(x > 0, x, x * w("weight"))
    yield (
        {"op": "batch_norm", "epsilon": 0.1},
        lambda x, w: affine((x - w("running_mean")) / np.sqrt(w("running_var") + 0.1), w),
    )
    yield {"op": "instance_norm", "affine": False}, lambda x, w: reference.normalise(x, 8, 1e-5)
    yield (
        {"op": "group_norm", "groups": 2, "epsilon": 0.1},
        lambda x, w: affine(reference.normalise(x, 2, 0.1), w),
    )
    yield {"op": "layer_norm"}, lambda x, w: affine(reference.normalise(x, 1, 1e-5, True), w)
    yield {"op": "dropout", "rate": 0.5}, lambda x, w: x
    yield {"op": "rescale", "factor": 2, "offset": -1}, lambda x, w: 2 * x - 1
    yield {"op": "slice_channels", "name": "one", "start": 2, "stop": 3}, lambda x, w: x[..., 2:3]
    yield {"op": "multiply", "from": ["one", "image"]}, lambda x, w: x[..., 2:3] * x
    yield {"op": "subtract", "from": ["mean", "image"]}, lambda x, w: x.mean(tuple(range(rank))) - x
    yield {"op": "flatten"}, lambda x, w: x.ravel()
    yield {"op": "reshape", "shape": [8, *SIZES[rank]]}, lambda x, w: x.reshape(8, *SIZES[rank])
    yield {"op": "pixel_shuffle", "factor": 2}, lambda x, w: reference.pixel_shuffle(x, 2)


@pytest.mark.parametrize("rank", SIZES)
def test_every_op_computes_its_definition(rank, backend):
    cases = [
        case
        for family in (linear_cases, pool_cases, size_cases, other_cases)
        for case in family(rank)
    ]
    rows = [{"name": f"r{index}", "from": "image", **row} for index, (row, _) in enumerate(cases)]
    assert {row["op"] for row in rows} == OPS.keys()
    outputs = [row["name"] for row in rows]
    text = json.dumps(
        {"name": "all", "inputs": {"image": [*SIZES[rank], 8]}, "layers": rows, "outputs": outputs}
    )
    weights = random_weights(unetspec.loads(text)._compiled.checked(), np.random.default_rng(0))
    x = noise(*SIZES[rank], 8)
    results = engine_for(text, backend, weights).run(x[None])
    for row, (_, definition) in zip(rows, cases, strict=True):
        expected = definition(x.astype(float), lambda key, row=row: weights[f"{row['name']}.{key}"])
        np.testing.assert_allclose(results[row["name"]][0], expected, atol=2e-5, err_msg=str(row))


@pytest.mark.parametrize(
    ("row", "values", "kernel", "expected"),
    [
        ("op: conv, stride: 2, padding: same", [1, 2, 3, 4], [1, 1, 1], [6, 7]),
        ("op: conv, stride: 2, padding: 1", [1, 2, 3, 4], [1, 1, 1], [3, 9]),
        ("op: conv_transpose, stride: 2, padding: same", [1, 2], [1, 10, 100], [1, 10, 102, 20]),
        (
            "op: conv_transpose, stride: 2, padding: 1, output_padding: 1",
            [1, 2],
            [1, 10, 100],
            [10, 102, 20, 200],
        ),
    ],
)
def test_same_and_numeric_padding_differ_in_values(backend, row, values, kernel, expected):
    text = spec(f"name: c, {row}, filters: 1, kernel: 3", shape=f"[{len(values)}, 1]")
    engine = engine_for(text, backend, {"c.weight": np.array([[kernel]], np.float32)})
    assert engine.run(np.array(values, np.float32)[None, :, None])["c"].ravel().tolist() == expected


def test_nearest_resizing_agrees_even_where_a_centre_falls_on_a_border(backend):
    rows = [f"name: to{m}, op: resize, from: image, size: {m}" for m in range(1, 50)]
    engine = engine_for(
        spec(
            *rows, shape="[any, 1]", more=f"outputs: [{', '.join(f'to{m}' for m in range(1, 50))}]"
        ),
        backend,
    )
    for n in (2, 14, 26, 30):
        x = np.arange(n, dtype=np.float32)[:, None]
        for name, y in engine.run(x[None]).items():
            assert np.array_equal(y[0], reference.resample(x, [int(name[2:])], "nearest", False)), (
                n,
                name,
            )


def test_resampling_a_long_signal_does_not_overflow(backend):
    engine = engine_for(
        spec("name: up, op: upsample, factor: 2, mode: linear", shape="[any, 1]"), backend
    )
    for n in (70_000, 70_001, 70_002):  # Keras leaves the size open once it has seen several
        x = noise(n, 1)
        np.testing.assert_allclose(
            engine.run(x[None])["up"][0], reference.resample(x, [2 * n], "linear", False), atol=1e-5
        )


def test_momentum_is_the_new_batchs_weight(backend):
    engine = engine_for(spec("name: n, op: batch_norm, momentum: 0.01", shape="[4, 1]"), backend)
    x = np.ones((2, 4, 1), np.float32)
    engine.gradients([x], {"n": x}, training=True)
    assert engine.weights()["n.running_mean"] == pytest.approx(0.01)


@pytest.mark.parametrize("spatial", [False, True])
def test_dropout_drops_in_training(backend, spatial):
    engine = engine_for(
        spec(f"name: d, op: dropout, rate: 0.25, spatial: {spatial}", shape="[4, 4, 500]"), backend
    )
    x = np.ones((4, 4, 4, 500), np.float32)
    y = engine.gradients([x], {"d": x}, training=True).outputs["d"]
    assert np.unique(y) == pytest.approx([0, 4 / 3]) and (y == 0).mean() == pytest.approx(
        0.25, abs=0.04
    )
    assert (y == y[:, :1, :1]).all() == spatial


@pytest.mark.parametrize(
    "row",
    [
        "op: conv, kernel: 3, groups: 2, filters: 96",
        "op: conv_transpose, kernel: 3, filters: 96",
        "op: dense, units: 768",
    ],
)
def test_initial_weights_have_one_distribution(row):
    inits = ["he_normal", "he_uniform", "glorot_normal", "glorot_uniform", "zeros"]
    text = spec(
        *(f"name: {init}, from: image, {row}, init: {init}" for init in inits),
        shape="[4, 4, 64]",
        more=f"outputs: {inits}",
    )
    a, b = (engine_for(text, backend).weights() for backend in ("torch", "keras"))
    for key in a:
        quantiles = [np.quantile(w[key], [0, 0.1, 0.3, 0.7, 0.9, 1]) for w in (a, b)]
        np.testing.assert_allclose(*quantiles, atol=0.02 * a[key].max())
    assert a["he_normal.weight"].var() == pytest.approx(2 / a["he_normal.weight"][0].size, rel=0.03)


def test_bilinear_init_interpolates(backend):
    text = spec(
        "name: up, op: conv_transpose, filters: 2, kernel: 4, stride: "
        "2, padding: 1, init: bilinear",
        shape="[5, 6, 2]",
    )
    x = noise(5, 6, 2)
    y = engine_for(text, backend).run(x[None])["up"][0]
    np.testing.assert_allclose(
        y[1:-1, 1:-1], reference.resample(x, (10, 12), "linear", False)[1:-1, 1:-1], atol=1e-5
    )
