"""Runs the examples in the README and under docs/."""

import re
import shlex
import shutil
from typing import get_args

import pytest

import unetspec
from tests.reports.test_figure import words_in
from tests.support import ROOT, codes, report
from unetspec.api.network import TRAIN_FLAGS
from unetspec.data.synthetic import write_cells
from unetspec.diagnostics.codes import Code
from unetspec.ir.ops import OPS
from unetspec.reports.figure.render import scene_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text("utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


SECTIONS = dict(
    section.split("\n", 1) for section in page("docs/diagnostics.md").split("\n### ")[1:]
)


def test_every_code_is_explained():
    assert SECTIONS.keys() == {code for family in get_args(Code) for code in get_args(family)}


@pytest.mark.parametrize("code", [code for code, text in SECTIONS.items() if blocks(text, "yaml")])
def test_each_example_gives_its_code(code):
    assert codes(report(*blocks(SECTIONS[code], "yaml"))) == [code]


@pytest.mark.parametrize("code", [code for code, text in SECTIONS.items() if blocks(text, "sh")])
def test_each_command_gives_its_code(cli, code):
    assert f"[{code}]" in cli(*shlex.split(*blocks(SECTIONS[code], "sh"))[1:])[1]


def test_every_op_has_an_example_that_holds():
    rows = "".join(blocks(page("docs/ops.md"), "yaml"))
    found = report(f"name: ops\ninputs: {{image: [8, 8, 4]}}\nlayers:\n{rows}")
    assert found.ok and {layer.op for layer in found.layers} == OPS.keys()
    assert all(
        f"`{key}`" in page("docs/ops.md") or f"{key}:" in page("docs/ops.md")
        for op in OPS.values()
        for key in list(op.keys())
    )


def test_the_whole_specs_check_clean():
    assert not report(*blocks(page("docs/language.md"), "yaml")).diagnostics


def test_the_readme_shows_what_its_spec_gives():
    (text,), (shown,) = (blocks(page("README.md"), language) for language in ("yaml", "text"))
    assert str(report(text)).endswith(shown.rstrip())
    mended = unetspec.loads(text.replace("32, 32, 16]", "32, 32, 32]"))
    words = [one.words for one in scene_of(mended._compiled.checked()).texts]
    assert words_in(page("docs/figures/readme.svg")) == words


def test_every_setting_is_documented():
    assert all(f"`{key}`" in page("docs/training.md") for key in TRAIN_FLAGS)


def test_links_lead_somewhere():
    for path in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")
        ):
            linked = path.parent / target if target else path
            assert linked.exists(), (path, target)
            assert (
                not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()
            ), anchor


def test_the_commands_and_the_python_run(cli, cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cells, "cells")
    write_cells(tmp_path / "unseen", count=2, seed=1)
    (tmp_path / "table.md").write_text(*blocks(page("docs/walkthrough.md"), "markdown"), "utf-8")
    for name in ("checking", "generated-code", "training", "prediction", "tables", "walkthrough"):
        for line in "".join(blocks(page(f"docs/{name}.md"), "sh")).splitlines():
            status, _, error = cli(*shlex.split(line, comments=True)[1:])
            assert status == 0, (line, error)
    exec(*blocks(page("docs/python.md"), "python"), {})
    assert len(list((tmp_path / "small_masks").iterdir())) == 2
