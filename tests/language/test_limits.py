import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT, codes, report, spec
from unetspec.ir.expressions import ExpressionError, parse


def blocks(count, calls):
    lines = [
        f"  b{i}: {{layers: [{', '.join([f'{{op: b{i + 1}}}'] * calls)}]}}" for i in range(count)
    ]
    return "\n".join(["blocks:", *lines, f"  b{count}: {{layers: [{{op: relu}}]}}"])


ALIASES = "".join(f"  a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))
BOMBS = {
    "size": spec("op: relu") + "#" * 1_000_000,
    "brackets": spec("op: relu", more="params: {a: " + "[" * 1000 + "]" * 1000 + "}"),
    "aliases": spec("op: relu", more="params:\n  a0: &a0 [1, 1]\n" + ALIASES),
    "repeat": spec("op: relu, repeat: 1000000000"),
    "fused repeat": spec("op: conv, filters: 1, kernel: 1, activation: relu, repeat: 10001"),
    "doubling blocks": spec("op: b0", more=blocks(30, 2)),
    "deep blocks": spec("op: b0", more=blocks(40, 1)),
    "doubling lists": spec(
        "op: relu",
        more="params:\n  a0: 1\n" + "".join(f"  a{i + 1}: [a{i}, a{i}]\n" for i in range(60)),
    ),
    "chained params": spec(
        "op: relu",
        more="params:\n" + "".join(f"  a{i}: a{i + 1}\n" for i in range(33)) + "  a33: 1",
    ),
    "growth": spec("op: upsample, factor: 2, repeat: 500"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_past_a_limit_a_spec_is_refused(name):
    assert codes(report(BOMBS[name])) == ["limit"]


def test_up_to_the_limits_a_spec_is_checked():
    assert report(spec("op: conv, filters: 1, kernel: 1, repeat: 20000")).parameters.total == 40_000
    assert report(spec("op: b0", more=blocks(31, 1))).ok


def test_recursion_is_named():
    looping = "blocks:\n  a: {layers: [{op: b}, {op: b}]}\n  b: {layers: [{op: a}]}"
    assert "`a` calls itself through `b`" in str(report(spec("op: a", more=looping)))
    assert codes(report(spec("op: relu", more="params: {a: b + 1, b: a}"))) == ["recursion"]
    assert codes(report("name: &a [*a]")) == ["syntax"]


def test_past_the_period_cap_concrete_sizes_are_still_checked():
    rows = [
        "op: max_pool, kernel: 2, repeat: 18",
        "op: upsample, factor: 262144",
        "op: add, from: [prev, image]",
    ]
    text = spec(*rows, shape="[262144, 1]")
    assert codes(report(text)) == ["unsolved"]
    assert "size-mismatch" in codes(report(text, 262145))


@given(st.text("0123456789.eE+-*/(), minax_×x", max_size=40) | st.text(max_size=10))
def test_the_parser_raises_only_its_own_error(text):
    with contextlib.suppress(ExpressionError):
        assert parse(text) is not None


SEEDS = [
    (ROOT / "specs" / f"{name}.yaml").read_text("utf-8")
    for name in ("unet2d", "nnunet3d", "segnet", "vgg16", "dual_decoder")
]
PIECES = [
    *"{}[],:#&*!-'\"\n\t x0",
    "null",
    "any",
    "prev",
    "[]",
    "{}",
    "-1",
    "1e99",
    "0.5",
    "[1, 2]",
    "{op: relu}",
    "width",
    "same",
    "3x3x3x3",
    "<<",
]


def mutated(random):
    tokens = re.findall(r"\w+|\W", random.choice(SEEDS))
    words = [index for index, token in enumerate(tokens) if token.isalnum()]
    for _ in range(random.randint(1, 3)):
        index = random.choice(words) if random.random() < 0.85 else random.randrange(len(tokens))
        tokens[index] = random.choice([random.choice(PIECES), tokens[random.choice(words)], ""])
    return "".join(tokens)


def check_survives(text):
    found = report(text)
    assert json.dumps(found.to_json()) and str(found) and found._repr_html_()
    assert found.ok or "error[" in str(found)


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_a_damaged_spec_never_gives_a_traceback(random):
    check_survives(mutated(random))


@given(st.binary(max_size=60) | st.text("{}[]:, \n-namelyrsiput", max_size=60))
def test_arbitrary_bytes_never_give_a_traceback(content):
    check_survives(content)
