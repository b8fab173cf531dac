from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest
from PIL import Image

import unetspec
from tests.random_specs import Drawer, compiled
from tests.support import ROOT, TINY, spec
from unetspec.reports.figure.render import scene_of
from unetspec.reports.figure.scene import Box


def overlap(a, b):
    return all(a[axis] < b[axis + 2] - 0.01 and b[axis] < a[axis + 2] - 0.01 for axis in (0, 1))


@pytest.mark.parametrize("which", [*unetspec.list_specs(), *range(150)])
def test_nothing_overlaps_or_is_cut_off(which):
    own = (
        compiled(Drawer(which).spec()) if isinstance(which, int) else unetspec.load(which)._compiled
    )
    scene = scene_of(own.checked())
    boxes = [part[0] for part in (*scene.bars, *scene.signs, *scene.texts)]
    stretches = [
        Box(*map(min, a, b), *map(max, a, b))
        for arrow in scene.arrows
        for a, b in pairwise(arrow.points)
    ]
    assert not [pair for pair in combinations(boxes, 2) if overlap(*pair)]
    assert not [(box, line) for box in boxes for line in stretches if overlap(box, line)]
    assert all(
        box.left >= 0 and box.top >= 0 and box.right <= scene.width and box.bottom <= scene.height
        for box in (*boxes, *stretches)
    )


def test_a_unet_is_a_u():
    scene = scene_of(unetspec.load("unet2015")._compiled.checked())
    middles = [round(box.y) for box, _ in sorted(scene.bars, key=lambda bar: (bar[0].x, bar[0].y))]
    assert len(set(middles)) == 5 and middles[0] == middles[-1] == min(middles)
    assert [arrow.kind for arrow in scene.arrows].count("crop") == 4 + 1  # and one in the legend
    assert {"572²", "388²", "1024", "max pool 2×2"} <= {text.words for text in scene.texts}


def test_the_three_formats(cli, tmp_path):
    for suffix in ("svg", "pdf", "png"):
        assert cli("draw", "unet2d", "-o", tmp_path / f"net.{suffix}")[0] == 0
    assert (tmp_path / "net.pdf").read_bytes().startswith(b"%PDF")
    assert (0, 114, 178) in {
        colour for _, colour in Image.open(tmp_path / "net.png").convert("RGB").getcolors(2**16)
    }
    assert cli("draw", "unet2d", "-o", tmp_path / "net.gif")[0] == 2


def words_in(svg):
    return [
        node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def test_a_notebook_shows_the_figure_and_names_stay_text():
    name = "<script>$x^$ & 网"
    svg = unetspec.loads(TINY.replace("tiny", f"'{name}'"))._repr_mimebundle_()["image/svg+xml"]
    assert any(text.startswith(name) for text in words_in(svg))
    assert (
        "text/html" in unetspec.loads(spec("op: conv, filters: 1, kernel: 99"))._repr_mimebundle_()
    )


@pytest.mark.parametrize("name", unetspec.list_specs())
def test_the_gallery_is_fresh(name):
    stored = (ROOT / "docs/figures" / f"{name}.svg").read_text("utf-8")
    texts = scene_of(unetspec.load(name)._compiled.checked()).texts
    assert words_in(stored)[-len(texts) :] == [text.words for text in texts]
