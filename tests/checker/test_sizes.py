import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unetspec
from tests.checker import brute_force
from tests.support import codes, report, spec
from unetspec.analysis.size_set import Progression, canonical


def sets(name):
    return unetspec.check(name).to_json()["sizes"][0]


def progression(first, period):
    return {"min": first, "max": None, "period": period, "residues": [first % period], "also": []}


def test_the_published_rules():
    assert sets("unet2d") == dict.fromkeys(["runs", "lossless", "preserved"], progression(16, 16))
    assert list(sets("unet2015").values()) == [progression(188, 1), progression(188, 16), None]
    assert list(sets("dual_decoder").values()) == [
        progression(32, 1),
        progression(32, 32),
        progression(43, 32),
    ]
    assert sets("unet3d")["lossless"] == progression(92, 8)
    assert "32k + 11: 43, 75, 107, …" in str(unetspec.check("dual_decoder"))
    assert "output = input − 184" in str(unetspec.check("unet2015"))


@pytest.mark.parametrize(
    ("size", "latent", "result"), [(224, 7, 235), (256, 8, 267), (300, 9, 299), (512, 16, 523)]
)
def test_the_dual_decoder_changes_most_sizes(size, latent, result):
    found = unetspec.check("dual_decoder", size)
    assert [layer.shape[0] for layer in found.layers] == [latent, result, result]
    assert found.layers[1].formulas[0] == "32⌊n/32⌋ + 11"


def test_the_solver_agrees_with_brute_force():
    assert sum(map(brute_force.compare, range(150))) > 135


@pytest.mark.parametrize("name", ["unet2d", "unet2015", "dual_decoder", "resunet", "patchgan"])
def test_the_sets_are_where_pytorch_really_runs(name):
    network = unetspec.load(name, width=1, channels=1)
    source = {}
    exec(network.generate("torch").replace("        check_size(", "        len("), source)
    model, runs = source["build_model"]().eval(), network.check().sizes[0].runs
    other = runs.at_least(1)
    for n in range(max(runs.min - 5, 1), runs.min + 36):
        try:
            result = model(torch.zeros(1, 1, n, other))
        except RuntimeError:
            assert n not in runs
        else:
            first = next(iter(result.values())) if isinstance(result, dict) else result
            assert n in runs
            assert first.shape[2:] == next(iter(network.check([n, other]).outputs.values()))[:2]


@given(
    st.lists(
        st.tuples(st.integers(1, 40), st.integers(1, 6), st.none() | st.integers(1, 9)),
        min_size=1,
        max_size=4,
    )
)
def test_a_set_has_one_canonical_form(parts):
    members = {n for first, step, length in parts for n in range(first, 500, step)[:length]}
    found = canonical([Progression(*part) for part in parts])
    assert {n for n in range(1, 500) if n in found} == members
    assert found.min in members
    if found.max is None:
        tail = [n in members for n in range(200, 400)]
        assert found.period == next(p for p in range(1, 61) if tail[p:] == tail[:-p])
        earlier = [n for n in range(1, found.min) if n % found.period in found.residues]
        assert not earlier or earlier[-1] not in members


def test_a_failing_skip_names_both_rows_the_pool_and_the_neighbours():
    found = unetspec.check("unet2d", "700x700")
    (error,) = (d for d in found.diagnostics if d.severity == "error")
    assert "(86×86)" in error.message and "`c4` (87×87)" in error.message
    assert "`p4.max_pool_1` rounds 87 to 43" in error.message
    assert all(words in error.help for words in ("16k", "688×688 and 704×704", "fit: crop"))
    assert len(error.labels) == 3
    assert found.layers[8].shape == (43, 43, 256) and found.layers[9].shape is None


def test_strided_same_convolutions_meet_at_15_and_16():
    down, up = (
        "op: conv, kernel: 3, stride: 2, padding: 1",
        "op: conv_transpose, kernel: 3, stride: 2, padding: 1, output_padding: 1",
    )
    text = spec(
        f"name: a, {down}, filters: 4",
        f"{down}, filters: 8",
        f"{up}, filters: 4",
        "op: concat, from: [a, prev]",
        shape="[30, 30, 1]",
    )
    (error,) = report(text).diagnostics
    assert (
        "(15×15)" in error.message
        and "(16×16)" in error.message
        and "`conv_1` rounds 15 to 8" in error.message
    )


def test_too_small_for_valid_convolutions():
    found = unetspec.check("unet2015", 64)
    assert codes(found).count("too-small") == 1
    assert "188, 204, 220" in str(found) and "output = input − 184" in str(found)


def test_solving_backwards():
    found = unetspec.check("unet2015", output="512x512")
    assert (found.inputs["image"], found.outputs["mask"]) == ((700, 700, 1), (516, 516, 2))
    assert unetspec.check("unet2015", "500x375").outputs["mask"] == (308, 180, 2)
    with pytest.raises(unetspec.UnetspecError, match="no input size"):
        unetspec.check("vgg16", output=8)


def test_conditions_that_couple_axes_are_checked_at_concrete_sizes():
    assert unetspec.check("vgg16", 255).ok
    assert "fixed-size" in codes(unetspec.check("vgg16", 256))
    assert "too-small" in codes(unetspec.check("basic_unet3d", 16))
    assert unetspec.check("basic_unet3d", "16x16x32").ok


def test_inputs_of_the_first_ones_size_vary_with_it():
    text = (
        "name: n\ninputs: {a: [8, 8, 1], b: [%s, 2]}\nlayers: [{op: "
        "concat, from: [a, b], fit: crop}]"
    )
    assert report(text % "8, 8", 20).outputs["concat_1"] == (20, 20, 3)
    fixed = report(text % "12, 12", 20)
    assert fixed.outputs["concat_1"] == (12, 12, 3)
    assert str(fixed.sizes[0].preserved) == "all from 1 to 12"


def test_a_size_of_one_by_accident_does_not_broadcast():
    text = spec("op: max_pool, kernel: 32", "op: add, from: [prev, image]")
    assert codes(report(text)) == ["size-mismatch"]
    assert report(text.replace("max_pool, kernel: 32", "global_max_pool")).ok
