"""LaTeX tables, and the TeX inside any table's cells."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from pylatexenc import latex2text, latexwalker, macrospec

from unetspec.importers.tables.grids import MOST_SPANNED, Line

TABLES = {
    "tabular": "[{",
    "tabular*": "{[{",
    "tabularx": "{[{",
    "tabulary": "{[{",
    "longtable": "[{",
    "tblr": "[{",
    "array": "[{",
}
# Each macro's arguments, and whether its last one is text to keep.
MACROS = {
    "multicolumn": ("{{{", True), "multirow": ("[{[{[{", True), "makecell": ("[{", True),
    "shortstack": ("[{", True), "thead": ("[{", True), "rotatebox": ("[{{", True),
    "parbox": ("[{{", True), "textcolor": ("[{{", True), "caption": ("*[{", True),
    "cline": ("{", False), "cmidrule": ("[{", False), "rowcolor": ("[{", False),
    "cellcolor": ("[{", False), "hhline": ("{", False), "addlinespace": ("[", False),
    "toprule": ("[", False), "midrule": ("[", False), "bottomrule": ("[", False),
    "noalign": ("{", False), "label": ("{", False), "footnote": ("[{", False),
    "tnote": ("{", False), "rule": ("[{{", False), "specialrule": ("{{{", False),
    "cite": ("*[[{", False), "citep": ("*[[{", False), "citet": ("*[[{", False),
}  # fmt: skip
SIGNS = {
    "checkmark": "✓",
    "cmark": "✓",
    "surd": "✓",
    "xmark": "×",
    "newline": "\n",
    "textbar": "|",
    "textless": "<",
    "textgreater": ">",
}


@cache
def _tools() -> tuple[Any, Any]:
    parsing, writing = (
        latexwalker.get_default_latex_context_db(),
        latex2text.get_default_latex_context_db(),
    )
    parsing.add_context_category(
        "tables",
        macros=[macrospec.MacroSpec(name, own) for name, (own, _) in MACROS.items()],
        environments=[macrospec.EnvironmentSpec(name, own) for name, own in TABLES.items()],
        prepend=True,
    )

    def last_argument(node: Any, l2tobj: Any) -> Any:
        return l2tobj.nodelist_to_text(node.nodeargd.argnlist[-1:] if node.nodeargd else [])

    texts = {name: last_argument if keeps else "" for name, (_, keeps) in MACROS.items()} | SIGNS
    writing.add_context_category(
        "tables",
        macros=[latex2text.MacroTextSpec(name, text) for name, text in texts.items()],
        environments=[latex2text.EnvironmentTextSpec(name, discard=False) for name in TABLES],
        prepend=True,
    )
    return parsing, latex2text.LatexNodes2Text(writing, strict_latex_spaces=True)


def _parsed(source: str) -> Any:
    return latexwalker.LatexWalker(source, _tools()[0]).get_latex_nodes()[0]


@lru_cache(maxsize=4096)
def without_tex(cell: str) -> str:
    source = re.sub(r"(?<!\\)%", r"\\%", " ".join(cell.split())).replace("\\times", "×")
    return str(_tools()[1].nodelist_to_text(_parsed(source)))


def latex_lines(text: str) -> Iterator[Line]:
    # The trim option of \cmidrule is the one argument in round brackets.
    text = re.sub(r"(\\cmidrule(\[.*?\])?)\(\w*\)", r"\1", text)
    walker = latexwalker.LatexWalker(text, _tools()[0])
    waiting = list(reversed(walker.get_latex_nodes()[0]))
    while waiting:
        node = waiting.pop()
        if getattr(node, "environmentname", None) in TABLES:
            yield from _rows(node.nodelist, walker)
        elif getattr(node, "macroname", None) == "caption":
            yield Line(walker.pos_to_lineno_colno(node.pos)[0], (_text([node]),), outside=True)
        else:
            arguments = getattr(getattr(node, "nodeargd", None), "argnlist", None) or []
            waiting += filter(
                None, reversed([*arguments, *(getattr(node, "nodelist", None) or [])])
            )


def _text(nodes: list[Any]) -> str:
    source = "".join(
        n.latex_verbatim() for n in nodes if not isinstance(n, latexwalker.LatexCommentNode)
    )
    return without_tex(re.sub(r"(?<!\\)%.*", "", source)).replace("$", "").replace("\\", "")


def _rows(nodes: list[Any], walker: Any) -> Iterator[Line]:
    cells: list[list[Any]] = [[]]
    for node in (*nodes, None):
        macro = getattr(node, "macroname", None)
        if getattr(node, "specials_chars", None) == "&":
            cells.append([])
        elif node is not None and macro not in ("\\", "tabularnewline"):
            cells[-1].append(node)
        else:
            if start := next((n for cell in cells for n in cell if _text([n]).strip()), None):
                blank = len(start.latex_verbatim()) - len(start.latex_verbatim().lstrip())
                is_caption = getattr(start, "macroname", None) == "caption"
                texts = (
                    text for cell in cells for text in (_text(cell), *[""] * (_columns(cell) - 1))
                )
                yield Line(
                    walker.pos_to_lineno_colno(start.pos + blank)[0], tuple(texts), is_caption
                )
            cells = [[]]


def _columns(cell: list[Any]) -> int:
    spans = (re.match(r"\\multicolumn\s*\{?\s*(\d{1,3})", node.latex_verbatim()) for node in cell)
    return min(next((int(span[1]) for span in spans if span), 1), MOST_SPANNED)
