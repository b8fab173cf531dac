"""What `output_form` says of an output holds for the values that PyTorch computes."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special

import unetspec
from tests.support import noise, spec
from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.analysis.outputs import OutputForm, output_form
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE
from unetspec.passes import strip_heads
from unetspec.verify import random_weights

SHAPE = (6, 6, 4)
FUNCTIONS = {
    "sigmoid": special.expit,
    "softmax": lambda logits: special.softmax(logits, -1),
    "log_softmax": lambda logits: special.log_softmax(logits, -1),
}
RANGES = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, np.inf)}

CROP = "op: crop, amount: 1"
NEAREST = "op: upsample, factor: 2"
LINEAR = "op: upsample, factor: 2, mode: linear"
ZERO_PAD = "op: pad, amount: 1"
MAX_POOL = "op: max_pool, kernel: 2"
SLICE = "op: slice_channels, stop: 2"
INVERT = "op: rescale, factor: -1, offset: 1"
CONCAT = "op: concat, from: [prev, b], fit: crop"
ADD = "op: add, from: [prev, b], fit: crop"
MULTIPLY = "op: multiply, from: [prev, b], fit: crop"
TAIL_ROWS = [
    *(CROP, NEAREST, LINEAR, ZERO_PAD, MAX_POOL, SLICE, INVERT, CONCAT, ADD, MULTIPLY),
    "op: resize, like: a",
    "op: resize, size: 5, mode: linear, align_corners: true",
    "op: pad, amount: 1, mode: reflect",
    "op: pad, amount: 2, mode: replicate",
    "op: avg_pool, kernel: 2, ceil: true",
    "op: avg_pool, kernel: 3, stride: 1, padding: same",
    "op: avg_pool, kernel: 3, stride: 1, padding: 1",
    "op: global_max_pool, keep_axes: true",
    "op: global_avg_pool, keep_axes: true",
    "op: max_unpool, from: prev, indices: pool",
    "op: pixel_shuffle, factor: 2",
    "op: reshape, shape: [4, 9, 4]",
    "op: reshape, shape: [6, 8, 3]",
    "op: flatten",
    "op: dropout, rate: 0.5",
    "op: rescale, factor: 3, offset: 2",
    "op: rescale, factor: -0.5",
    "op: concat, from: [prev, prev]",
    "op: subtract, from: [prev, b], fit: crop",
    "op: add, from: [prev, image], fit: crop",
    "op: sigmoid",
]


def network(activation, tail, other=None, outputs=("out",)):
    """The tail starts from the head `a`, and may merge in the head `b`."""
    *rows, last = [
        f"name: b, op: conv, filters: 4, kernel: 1, activation: {other or activation}",
        "op: upsample, factor: 2, from: image",
        "name: pool, op: max_pool, kernel: 2",
        f"name: a, op: conv, from: image, filters: 4, kernel: 1, activation: {activation}",
        *tail,
    ]
    text = spec(*rows, f"name: out, {last}", shape=list(SHAPE), more=f"outputs: {list(outputs)}")
    return unetspec.loads(text)._compiled.measures()


def run(graph, weights, backend="torch"):
    engine = open_engine(Measures(graph, SHAPE[:-1]), backend, REFERENCE)
    engine.set_weights(weights)
    return engine.run(2 * noise(2, *SHAPE))


def assert_forms_hold(measures, backend="torch", keep=()):
    graph, weights = measures.graph, random_weights(measures, np.random.default_rng(0))
    stripped = strip_heads(graph, keep)
    assert weight_shapes(Measures(stripped, SHAPE[:-1]).inference).keys() == weights.keys()
    logits = run(stripped, weights, backend)
    for name, output in run(graph, weights, backend).items():
        form = output_form(graph, name)
        values = (output - form.offset) / form.scale
        low, high = RANGES.get(form.activation, (-np.inf, np.inf))
        assert low - 1e-4 <= values.min() and values.max() <= high + 1e-4
        if form.activation == "softmax":
            np.testing.assert_allclose(values.sum(-1), 1, atol=1e-4)
        if form.activation == "log_softmax":
            np.testing.assert_allclose(np.exp(values).sum(-1), 1, atol=1e-4)
        if form.removable and name not in keep:
            np.testing.assert_allclose(FUNCTIONS[form.activation](logits[name]), values, atol=1e-4)
        else:
            np.testing.assert_array_equal(logits[name], output)


@pytest.mark.parametrize("activation", ["sigmoid", "softmax", "log_softmax", "tanh", "relu"])
@settings(max_examples=120)
@given(
    tail=st.lists(st.sampled_from(TAIL_ROWS), min_size=1, max_size=4),
    other=st.sampled_from([None, None, None, "sigmoid", "softmax"]),
    outputs=st.sampled_from([["out"], ["out", "a"], ["b", "out"]]),
    keep=st.sampled_from([(), ("a", "b")]),
)
def test_the_form_holds_after_any_tail(activation, tail, other, outputs, keep):
    measures = network(activation, tail, other, outputs)
    assume(measures.runs)
    assert_forms_hold(measures, keep=keep)


@pytest.mark.parametrize(
    ("activation", "tail", "expected"),
    [
        ("sigmoid", [CROP, NEAREST, MAX_POOL, SLICE], ("sigmoid", True)),
        ("sigmoid", [MAX_POOL, INVERT], ("sigmoid", True, -1, 1)),
        ("sigmoid", [INVERT, MAX_POOL], ("sigmoid", False, -1, 1)),
        ("sigmoid", [CROP, CONCAT], ("sigmoid", True)),
        ("sigmoid", [INVERT, CONCAT], ("sigmoid", False)),
        ("sigmoid", [LINEAR], ("sigmoid", False)),
        ("sigmoid", [ZERO_PAD], ("sigmoid", False)),
        ("sigmoid", ["op: rescale, offset: 2", ZERO_PAD], ("sigmoid", False, 3, 0)),
        ("sigmoid", [MULTIPLY], ("sigmoid", False)),
        ("sigmoid", [ADD], ("sigmoid", False, 2, 0)),
        ("sigmoid", ["op: add, from: [prev, image]"], ("none", False)),
        ("sigmoid", ["op: batch_norm"], ("none", False)),
        ("sigmoid", ["op: rescale, factor: 0"], ("none", False)),
        ("softmax", [CROP, "op: dropout, rate: 0.5"], ("softmax", True)),
        ("softmax", ["op: reshape, shape: [4, 9, 4]"], ("softmax", True)),
        ("softmax", ["op: reshape, shape: [6, 8, 3]"], ("sigmoid", False)),
        ("softmax", [LINEAR], ("softmax", False)),
        ("softmax", [ADD, ADD, "op: rescale, factor: 1 / 3"], ("softmax", False)),
        ("softmax", [SLICE], ("sigmoid", False)),
        ("softmax", [MAX_POOL], ("sigmoid", False, 1, 0, True)),
        ("softmax", [ZERO_PAD, CROP], ("sigmoid", False, 1, 0, True)),
        ("log_softmax", [NEAREST], ("log_softmax", True)),
        ("log_softmax", [LINEAR], ("other", False)),
        ("tanh", ["op: rescale, factor: 0.5, offset: 0.5"], ("tanh", False, 0.5, 0.5)),
        ("relu", [ZERO_PAD, LINEAR], ("relu", False)),
        ("relu6", [CROP], ("other", False)),
        ("none", [INVERT], ("none", False)),
    ],
)
def test_no_more_is_lost_than_must_be(activation, tail, expected):
    measures = network(activation, tail)
    assert output_form(measures.graph, "out") == OutputForm(*expected)
    assert_forms_hold(measures)


def test_the_other_readers_of_a_stripped_row_still_get_probabilities(backend):
    text = spec(
        "name: logits, op: conv, filters: 2, kernel: 1",
        "name: head, op: sigmoid",
        f"name: mask, {CROP}",
        "name: refined, op: conv, filters: 1, kernel: 1, activation: sigmoid",
        "name: squashed, op: sigmoid, from: image",
        shape=list(SHAPE),
        more="outputs: [logits, head, mask, refined, squashed]",
    )
    assert_forms_hold(unetspec.loads(text)._compiled.checked(), backend)


def test_a_row_that_nothing_else_reads_keeps_its_path():
    graph = network("sigmoid", [LINEAR, "op: sigmoid", CROP]).graph
    assert strip_heads(graph).outputs == graph.outputs
