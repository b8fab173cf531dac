from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import unetspec
from tests.support import codes, report, spec
from unetspec.ir.expressions import parse


def nodes(text, **params):
    return unetspec.loads(text, **params)._compiled.graph.nodes


def test_paths_join_names_repeats_and_parts():
    paths = list(unetspec.load("unet2d")._compiled.graph.nodes)
    assert paths[:3] == ["c1.0", "c1.0.norm", "c1.0.activation"]
    assert {"p1.max_pool_1", "c6.conv_1.0.norm", "mask.activation"} <= set(paths)


def test_unnamed_rows_are_counted_per_op_and_avoid_given_names():
    text = spec("op: relu", "op: dropout, rate: 0.1", "op: relu", "name: relu_2, op: tanh")
    assert list(nodes(text)) == ["relu_1", "dropout_1", "relu_3", "relu_2"]


def test_repeat_chains_the_first_input_and_reuses_the_others():
    found = nodes(spec("name: a, op: relu", "name: b, op: concat, from: [a, image], repeat: 3"))
    assert [found[f"b.{i}"].inputs for i in range(3)] == [
        ("a", "image"),
        ("b.0", "image"),
        ("b.1", "image"),
    ]


SCOPES = """
name: scopes
inputs: {image: [8, 8, 1]}
params: {width: 4, deep: width * 3}
defaults:
  conv: {kernel: 1}
  leaky_relu: {slope: 0.3}
blocks:
  inner:
    layers: [{op: conv, filters: width, activation: leaky_relu}]
  outer:
    params: {width: width * 2, half: width // 4}
    layers: [{op: conv, filters: width}, {op: conv, filters: half}, {op: inner}]
layers:
  - {name: a, op: outer}
  - {name: b, op: outer, width: deep}
  - {name: c, op: conv_transpose, filters: 1, kernel: 2}
"""


@pytest.mark.parametrize(("width", "expected"), [(4, [8, 2, 4, 12, 3, 4]), (2, [4, 1, 2, 6, 1, 2])])
def test_a_block_sees_the_specs_params_unless_its_own_shadow_them(width, expected):
    found = nodes(SCOPES, width=width).values()
    assert [node.op.filters for node in found if node.op.kind == "conv"] == expected


def test_defaults_reach_nested_rows_but_only_the_exact_op():
    assert nodes(SCOPES)["a.inner_1.conv_1.activation"].op.slope == 0.3
    assert codes(report(SCOPES.replace(", kernel: 2", ""))) == ["missing-key"]


def test_params_hold_any_kind_of_value():
    more = "params: {k: 1x3, pad: same, act: {op: leaky_relu, slope: 0.2}, n: 2, flag: no}"
    text = spec(
        "op: conv, filters: 2, kernel: k, padding: pad, activation: act, repeat: n, bias: flag",
        more=more,
    )
    conv, activation, *rest = (node.op for node in nodes(text).values())
    assert (conv.kernel, conv.padding, conv.bias, activation.slope, len(rest)) == (
        (1, 3),
        "same",
        False,
        0.2,
        2,
    )
    (conv,) = (
        node.op for node in nodes(text, k=[3, 5], pad="k // 2", act=None, n=1, flag=True).values()
    )
    assert (conv.kernel, conv.padding, conv.bias) == ((3, 5), (1, 2), True)


def test_scalars_are_typed_by_their_key():
    text = spec(
        "name: no, op: conv, filters: 010, kernel: 3, padding: 0x1, norm: "
        "{op: batch_norm, epsilon: 1e-3}",
        more="source: 1505.04590",
    )
    found = nodes(text)
    assert (found["no"].op.filters, found["no"].op.padding, found["no.norm"].op.epsilon) == (
        10,
        (0, 1),
        0.001,
    )
    assert "1505.04590" in unetspec.loads(text).generate()


def test_any_leaves_sizes_and_macs_unknown():
    text = spec("op: conv, filters: 4, kernel: 3, expect: [any, any, 4]", shape="[any, any, 1]")
    open_size, sized = report(text).to_json(), report(text, "10x12").to_json()
    assert (open_size["outputs"], open_size["macs"]) == ({"conv_1": [None, None, 4]}, None)
    assert open_size["ok"] and open_size["receptive_field"] == [3, 3]
    assert (sized["outputs"], sized["macs"]) == ({"conv_1": [8, 10, 4]}, 8 * 10 * 36)


def test_setting_an_unknown_param_is_a_fault_in_the_call():
    with pytest.raises(unetspec.UsageError, match="did you mean `width`"):
        unetspec.load("unet2d", widht=8)


def _combined(children):
    signs = st.sampled_from(["+", "-", "*", "/", "//"])
    return (
        st.builds("{} {} {}".format, children, signs, children)
        | st.builds("({})".format, children)
        | st.builds("-{}".format, children)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), children, children)
    )


@given(st.recursive(st.integers(0, 30).map("<{}>".format), _combined, max_leaves=8))
def test_arithmetic_agrees_with_python(template):
    try:
        exact = eval(template.replace("<", "Exact(").replace(">", ")"), {"Exact": Fraction})
    except ZeroDivisionError:
        assume(False)
    assert parse(template.replace("<", "").replace(">", "")) == pytest.approx(exact)
