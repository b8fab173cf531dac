"""Each table is compared with the network that it describes, written out by hand."""

import io
import json
import random
import sys
from pathlib import Path

import pytest
import torch

import unetspec
from tests.support import spec

FIXTURES = Path(__file__).with_name("fixtures")
RELU = "activation: relu"
SAME = "op: conv, kernel: 3, padding: same"
MEANT = {
    "journal.txt": spec(
        f"name: top, op: conv, repeat: 2, filters: 8, kernel: 3, {RELU}",
        "op: max_pool, kernel: 2",
        f"op: conv, repeat: 2, filters: 16, kernel: 3, {RELU}",
        "op: conv_transpose, filters: 8, kernel: 2, stride: 2",
        "op: concat, from: [prev, top], fit: crop",
        f"op: conv, repeat: 2, filters: 8, kernel: 3, {RELU}",
        "op: conv, filters: 2, kernel: 1, activation: softmax",
        shape="[44, 44, 1]",
    ),
    "short_forms.md": spec(
        f"{SAME}, filters: 16, {RELU}",
        "op: max_pool, kernel: 2",
        f"{SAME}, filters: 32, {RELU}",
        f"op: conv, kernel: 1, padding: same, filters: 32, {RELU}",
        "op: max_pool, kernel: 2",
        "op: flatten",
        f"op: dense, units: 64, {RELU}",
        "op: dense, units: 10, activation: softmax",
        shape="[32, 32, 3]",
    ),
    "stages.tex": spec(
        f"op: conv, filters: 16, kernel: 7, stride: 2, padding: same, {RELU}",
        "op: max_pool, kernel: 3, stride: 2, padding: same",
        f"{SAME}, filters: 32, stride: 2, {RELU}",
        f"{SAME}, repeat: 3, filters: 32, {RELU}",
        "op: global_avg_pool",
        "op: dense, units: 10, activation: softmax",
        shape="[64, 64, 1]",
    ),
    "spreadsheet.csv": spec(
        "name: top, op: conv, filters: 8, activation: leaky_relu",
        "op: conv, filters: 16, bias: false, norm: batch_norm, activation: leaky_relu",
        f"op: conv_transpose, filters: 8, bias: false, norm: batch_norm, {RELU}",
        "op: concat, from: [prev, top]",
        "op: conv_transpose, filters: 3, activation: tanh",
        shape="[64, 64, 3]",
        more="defaults: {conv: &w {kernel: 4, stride: 2, padding: same}, conv_transpose: *w, "
        "leaky_relu: {slope: 0.2}}",
    ),
    "page.html": spec(
        f"name: top, {SAME}, filters: 4, norm: instance_norm, activation: prelu",
        "op: conv, filters: 8, kernel: 2, stride: 2",
        "op: upsample, factor: 2, mode: linear",
        "op: concat, from: [prev, top]",
        "op: conv, filters: 1, kernel: 1, activation: sigmoid",
        shape="[16, 16, 16, 2]",
    ),
    "calls.md": spec(
        f"name: top, op: conv, filters: 8, kernel: 3, padding: 1, norm: batch_norm, {RELU}",
        "op: max_pool, kernel: 2",
        "op: conv, filters: 16, kernel: 3, padding: 2, dilation: 2, bias: false, activation: gelu",
        "op: dropout, rate: 0.1",
        "op: conv_transpose, filters: 8, kernel: 2, stride: 2",
        "op: add, from: [prev, top]",
        "op: conv, filters: 2, kernel: 1, activation: softmax",
    ),
    "aligned.txt": spec(
        f"{SAME}, filters: 8, stride: 2, {RELU}",
        f"{SAME}, filters: 8, groups: 8, {RELU}",
        f"op: conv, filters: 16, kernel: 1, padding: same, {RELU}",
        "op: avg_pool, kernel: 16, stride: 1",
        "op: flatten",
        "op: dense, units: 10, activation: softmax",
        shape="[32, 32, 3]",
    ),
}


def assert_same(found, meant):
    assert found.check().ok, found.check()
    assert found.diff(meant).same, found.diff(meant)


@pytest.mark.parametrize("name", MEANT)
@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16"])
def test_a_notation(name, saved, tmp_path):
    text = (FIXTURES / name).read_text("utf-8")
    (tmp_path / name).write_text(
        text + "\n\n", saved, newline="\n" if saved == "utf-16" else "\r\n"
    )
    assert_same(unetspec.import_file(tmp_path / name), unetspec.loads(MEANT[name]))


def test_the_journal_table_is_the_dual_decoder(data, cli, tmp_path):
    (source,) = (data.parent / "sources").glob("002_*.txt")
    status, _, said = cli("import", source, "--input", "299x299x1", "-o", tmp_path / "net.yaml")
    found = unetspec.load(tmp_path / "net.yaml")
    assert status == 0 and "a convolutional block is" in said and "  decoder:\n" in found.text
    assert found.diff(unetspec.load("dual_decoder")).same
    assert unetspec.import_file(source).check().parameters.trainable == 7_475_646


@pytest.mark.parametrize(("start", "total"), [("05", 1_179_121), ("06", 883), ("07", 138_357_544)])
def test_published_printouts(data, start, total):
    report = unetspec.import_file(*(data / "tables").glob(f"{start}_*")).check()
    assert not report.diagnostics and report.parameters.total == total


def test_a_published_table_is_refused_line_by_line(data, cli):
    status, _, error = cli("import", data / "tables/01_ali_cifar10.tex")
    assert status == 1 and all(f"line {n} (" in error for n in (22, 23, 24, 25, 26, 28, 29, 32, 33))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("library", "width"), [("keras", 110), ("tf_keras", 98), ("tf_keras", 70)])
def test_what_keras_prints(library, width):
    from tests.porting.test_keras import unet

    keras, lines = pytest.importorskip(library), []
    keras.backend.clear_session()
    model = unet(keras, 32)
    model.summary(line_length=width, print_fn=lambda text, **_: lines.append(text))
    found = unetspec.import_table("\n".join(lines))
    assert found.check().ok and found.check().parameters.total == model.count_params()
    assert "from: [prev, conv2d]" in found.text


@pytest.mark.parametrize("name", ["unet2d", "unet2015", "unet3d", "patchgan"])
def test_what_torchinfo_prints(name):
    """It shows neither the skips nor the pools, which are functions here."""
    from torchinfo import summary

    network = unetspec.load(name, width=4)
    *sizes, channels = next(iter(network.check().inputs.values()))
    columns = ["input_size", "output_size", "num_params"]
    printout = summary(
        network.build().to("meta"),
        input_data=torch.empty(2, channels, *sizes, device="meta"),
        depth=9,
        col_names=columns,
        verbose=0,
    )
    found = unetspec.import_table(str(printout)).check()
    assert found.ok, found
    assert found.parameters == network.check().parameters
    assert [*found.outputs.values()] == [*network.check().outputs.values()]


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"3x3, 64, /2\n2 x Conv 5x5, 8\n"))
    )
    status, text, said = cli("import", "-", "--input", "20x20x3")
    assert status == 0 and unetspec.loads(text).check().outputs == {"output": (10, 10, 8)}
    assert "`conv` has `padding: same`" in said


def test_a_slip_in_the_table_is_kept_for_the_checker(cli, tmp_path):
    rows = [
        "Layer,Filters,Kernel,Stride,Padding,Output",
        "Input,,,,,32x32x1",
        "Conv,8,3,2,same,32x32x8",
        "Max pool,,,,,16x16x8",
    ]
    (tmp_path / "net.csv").write_text("\n".join(rows))
    assert cli("import", tmp_path / "net.csv", "-o", tmp_path / "net.yaml")[0] == 0
    (found,) = json.loads(cli("check", tmp_path / "net.yaml", "--json")[1])["diagnostics"]
    assert "stride" in found["help"] and "kernel: 2" in (tmp_path / "net.yaml").read_text()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("LSTM\t\t", "`LSTM`"),
        ("Residual block\t8\t3", "`Residual`"),
        ("Conv\tmany\t3", "`many`"),
        ("Conv\t\t3", "how many filters"),
        ("Concat with Conv 9\t\t", "`Conv 9`"),
        ("Conv\t8\t3\t1", "more cells"),
        ("999999999 × Conv\t8\t3", "20,000"),
    ],
)
def test_a_line_is_never_dropped(line, words):
    with pytest.raises(unetspec.UnetspecError, match=words) as caught:
        unetspec.import_table(f"Layer\tFilters\tKernel\nConv 1\t8\t3\n{line}\nConv 2\t1\t1\n")
    assert "line 3" in str(caught.value) or "20,000" in words


def test_damaged_tables_give_a_message_or_a_spec():
    chance = random.Random(0)
    pieces = [
        "",
        "0",
        "×",
        "99999999999",
        "(",
        "$",
        "\\",
        "{",
        "|",
        "\t",
        "\n",
        "-1",
        "1.5",
        "é",
        "conv",
        "input",
        "3x3x3",
        ";",
    ]
    for _ in range(400):
        text = chance.choice(sorted(FIXTURES.iterdir())).read_text("utf-8")
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 1, 5, 40]) :]
        try:
            unetspec.import_table(text).check()
        except unetspec.UnetspecError as error:
            assert not isinstance(error, unetspec.SpecError), text
