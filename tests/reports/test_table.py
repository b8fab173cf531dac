import shutil
import subprocess

import pytest

import unetspec
from tests.support import ROOT, TINY, spec
from unetspec.reports.table import WRITERS


def ops_of(network):
    """Each op with its arguments and the positions of its inputs, whatever the names."""
    graph = network._compiled.checked().graph
    places = {
        path: at for at, path in enumerate([*graph.inputs, *(n.path for n, _ in graph.ops())])
    }
    rank = len(network.check().sizes)

    def full(op, key):
        value = getattr(op, "step" if key == "stride" and hasattr(op, "step") else key)
        if (key, value) == ("padding", "same") and op.kernel == 1:
            return "valid"
        return (
            (value,) * rank
            if isinstance(value, int) and key in ("kernel", "stride", "factor")
            else value
        )

    found = [
        (
            op.kind,
            [places[path] for path in node.inputs],
            {key: full(op, key) for key, _ in op if key not in ("like", "indices", "pool")},
        )
        for node, op in graph.ops()
    ]
    return (
        [one.shape for one in graph.inputs.values()],
        found,
        [places[path] for path in graph.outputs.values()],
    )


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(
    "name", [*unetspec.list_specs(), ROOT / "tests/backends/every_helper.yaml"]
)
def test_the_table_imports_as_the_same_network(name, format):
    network = unetspec.load(name)
    back = unetspec.import_table(network.table(format))
    assert ops_of(back) == ops_of(network)
    assert back.check().ok and not back.assumed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(tmp_path):
    odd = unetspec.loads(TINY.replace("tiny", r"'50% of \input{x} & #_^~$'"))
    tables = [
        network.table("latex") for network in (odd, *map(unetspec.load, unetspec.list_specs()))
    ]
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text("\\clearpage\n".join([start, *tables, r"\end{document}"]))
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-1000:]


def test_the_command_picks_the_format_and_the_size(cli, tmp_path):
    assert cli("table", "unet2d", "--input", "64x32", "-o", tmp_path / "net.csv")[0] == 0
    lines = (tmp_path / "net.csv").read_text().splitlines()
    assert (
        lines[1].startswith("image,Input")
        and "64×32×1" in lines[1]
        and lines[-1].endswith(",2161361")
    )


def test_diff_by_rows_sizes_and_cost(cli, tmp_path):
    (tmp_path / "a.yaml").write_text(
        spec(
            "name: a, op: conv, filters: 4, kernel: 3",
            "name: b, op: relu",
            "name: c, op: conv, filters: 2, kernel: 1",
        )
    )
    (tmp_path / "b.yaml").write_text(
        spec(
            "name: a, op: conv, filters: 4, kernel: 5",
            "name: c, op: conv, filters: 2, kernel: 1",
            "name: d, op: sigmoid",
        )
    )
    status, out, _ = cli("diff", tmp_path / "a.yaml", tmp_path / "b.yaml")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (
        status == 0
        and lines[0] == "~ a kernel 3×3 → 5×5; output 30×30×4 → 28×28×4; parameters 40 → 104"
    )
    assert [line[:3] for line in lines[1:4]] == [
        "- b",
        "~ c",
        "+ d",
    ] and "parameters 50 114 ×2.28" in lines
    assert "The layers are the same" in cli("diff", "unet2d", "unet2d")[1]
    assert "filters 16 → 32" in cli("diff", "unet2d", "unet2d", "--set", "width=32")[1]
