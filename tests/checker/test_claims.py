import unetspec
from tests.support import ROOT, codes, report, spec

CONV = "op: conv, kernel: 3, padding: same"


def test_a_false_claim_points_at_the_number_and_names_the_edit():
    text = spec(f"{CONV}, filters: 8, expect: [32, 32, 16]")
    (error,) = report(text).diagnostics
    assert text.splitlines()[error.span.line - 1][error.span.column - 1 :].startswith("16]")
    assert "`filters: 16`" in error.help


def test_a_stride_that_contradicts_the_size_column_gives_one_report():
    rows = [
        f"name: a, {CONV}, filters: 8, stride: 2, expect: [32, 32, 8]",
        "op: max_pool, kernel: 2, expect: [16, 16, 8]",
    ]
    rows += [
        "op: upsample, factor: 2, expect: [32, 32, 8]",
        "op: concat, from: [prev, image], expect: [32, 32, 9]",
    ]
    (error,) = report(spec(*rows)).diagnostics
    assert (
        error.span.line == 4
        and "`stride: 1` on `a`" in error.help
        and "2 later claims" in error.help
    )


def test_a_slip_that_no_edit_mends_is_still_reported_once():
    text = spec("op: relu, expect: [20, 20, 1]", "op: max_pool, kernel: 2, expect: [10, 10, 1]")
    assert codes(report(text)) == ["false-claim"]


def test_a_slip_in_an_unclaimed_row_or_a_block_is_found():
    more = "blocks: {down: {layers: [{name: pool, op: max_pool, kernel: 2, stride: 1}]}}"
    (error,) = report(spec("op: down", "op: relu, expect: [16, 16, 1]", more=more)).diagnostics
    assert "`stride: 2` on `pool` in the block `down`" in error.help


def test_a_wrong_width_does_not_also_fail_the_total():
    text = spec(f"{CONV}, filters: 4, expect: [32, 32, 8]", more="expect: {trainable: 80}")
    assert codes(report(text)) == ["false-claim"]


def test_two_slips_give_two_reports():
    rows = [f"{CONV}, filters: 4, expect: [32, 32, {claimed}]" for claimed in (8, 4, 4, 5)]
    assert [d.span.line for d in report(spec(*rows)).diagnostics] == [4, 7]


def test_a_count_under_another_convention_says_so():
    text = (
        (ROOT / "specs" / "unet3d.yaml").read_text("utf-8").replace("without_norm:", "trainable:")
    )
    (error,) = report(text).diagnostics
    assert "19,074,627" in error.message and "`without_norm`" in error.help


def test_errata_turn_the_sources_slips_into_notes():
    found = unetspec.check("unet2d")
    assert found.ok and codes(found) == ["erratum"] * 5
    assert [d.message.split("`")[1] for d in found.diagnostics] == ["c4", "p4", "p4", "c5", "c9"]


def test_claims_are_skipped_off_the_nominal_size_and_default_params():
    assert codes(unetspec.check("unet2d", 64)) == ["claims-skipped"]
    assert codes(unetspec.load("unet2d", width=8).check()) == ["claims-skipped"]
    assert codes(unetspec.load("unet2d", width="8 * 2").check(400)) == ["erratum"] * 5


def test_all_independent_errors_come_in_one_run():
    rows = [
        "name: a, op: cnov",
        "op: relu",
        f"{CONV}, from: image, filtres: 2",
        "op: max_pool, from: image, kernel: 64",
    ]
    rows += [
        "op: dropout, from: image, rate: 2",
        "op: add, from: [a, imgae]",
        "op: tanh, from: image, expect: [1, 1, 1]",
    ]
    expected = ["unknown-op", "unknown-key", "too-small", "bad-value", "unknown-row", "false-claim"]
    assert codes(report(spec(*rows))) == expected


def test_a_bad_param_is_reported_once_however_often_it_is_used():
    (error,) = unetspec.check("unet2d", params={"drop": 5}).diagnostics[:1]
    assert error.span.source.name == "--set drop"
    assert [d.severity for d in unetspec.check("unet2d", params={"drop": 5}).diagnostics].count(
        "error"
    ) == 1


def test_a_dead_first_convolution_is_warned_of_and_left_out():
    text = (ROOT / "specs" / "unet2d.yaml").read_text("utf-8").partition("\nexpect:")[0]
    text = text.replace("op: conv, repeat: 2,", "op: pair,").replace(
        "blocks:\n",
        "blocks:\n  pair:\n    params: {filters: null}\n"
        "    layers: [{op: conv, filters: filters}, {op: conv, from: x, filters: filters}]\n",
    )
    found = report(text)
    assert codes(found).count("unused") == 1
    assert found.parameters.total == 1_179_121  # what the notebook behind that spec prints


def test_the_notebook_table_keeps_text_as_text():
    page = report(
        spec("op: relu, expect: [1, 1, 1], erratum: <i>", more="description: <script>")
    )._repr_html_()
    assert (
        "<table>" in page
        and "&lt;script&gt;" in page
        and "<script>" not in page
        and "<i>" not in page
    )
