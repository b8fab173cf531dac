"""Assembles a whole source file: docstring, imports, helpers, size check and definitions."""

import ast
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import leading_input
from unetspec.backends.code import docstring
from unetspec.backends.dialect import Dialect
from unetspec.backends.printer import Printer
from unetspec.backends.size_guard import size_guard
from unetspec.diagnostics import UnetspecError, listed
from unetspec.ir.graph import Graph

TEMPLATES = Path(__file__).with_name("templates")
# What generated code refers to, and the one-letter names that linters refuse.
ALWAYS_RESERVED = frozenset(
    """self name super range round min max int float bool str tuple list dict len next all any abs
    zip map getattr isinstance enumerate reversed slice ValueError build_model check_size
    size_works nearest_size load_model preprocess l O I""".split()
)


class Generated(NamedTuple):
    source: str
    attribute_paths: Mapping[str, str]  # in PyTorch, where each path's module is


class Helper(NamedTuple):
    source: str
    names: frozenset[str]


def print_module(measures: Measures, dialect: Dialect, ending: str = "") -> Generated:
    """`ending` is more source, which may use the dialect's imports."""
    helpers = _helpers(measures.graph, dialect)
    imported = {name.rpartition(" ")[2] for group in dialect.imports for _, name in group}
    printer = Printer(measures, dialect, ALWAYS_RESERVED | helpers.keys() | imported)
    network, outputs = printer.network()
    guard = size_guard(measures)
    guarded = leading_input(measures.graph).name if guard else None
    definitions = [*map(dialect.define, printer.definitions.values())]
    definitions.append(dialect.define_network(network, outputs, guarded))
    definitions += [ending] if ending else []
    names = set(_names_in(ast.parse("\n".join(definitions))))
    names |= {"Sequence"} if guard else set()
    for name, helper in reversed(helpers.items()):
        names |= helper.names if name in names else set()
    source = template("module.py.jinja").render(
        docstring=_docstring(measures, dialect),
        imports=[lines for group in dialect.imports if (lines := _import_lines(group, names))],
        guard=guard,
        helpers=[helper.source for name, helper in helpers.items() if name in names],
        definitions=definitions,
    )
    # Keras registers classes by name, and each network's size check is its own.
    checksum = zlib.crc32(repr(guard).encode())
    source = source.replace('(package="SIZES")\nclass', f'(package="sizes_{checksum:08x}")\nclass')
    return Generated(source, printer.attribute_paths)


@cache
def template(name: str) -> jinja2.Template:
    text = (TEMPLATES / name).read_text(encoding="utf-8")
    return jinja2.Environment(trim_blocks=True, lstrip_blocks=True).from_string(text)


def _helpers(graph: Graph, dialect: Dialect) -> dict[str, Helper]:
    """The built-in helpers, then those of this graph's ops. Each comes after those it uses."""
    helpers = dict(_built_in_helpers(dialect.name))
    for _, op in graph.ops():
        for name, helper in _parsed_helpers(dialect.helpers_of(op)).items():
            if helpers.setdefault(name, helper) != helper:
                raise UnetspecError(f"the op `{op.kind}` brings a second helper named `{name}`")
    return helpers


@cache
def _built_in_helpers(backend: str) -> dict[str, Helper]:
    return _parsed_helpers((TEMPLATES / f"{backend}_helpers.py").read_text(encoding="utf-8"))


@cache
def _parsed_helpers(text: str) -> dict[str, Helper]:
    lines, helpers = text.splitlines(), {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            name, start = node.name, min(part.lineno for part in (node, *node.decorator_list))
        elif isinstance(node, ast.Assign):
            name, start = ast.unparse(node.targets[0]), node.lineno
        else:
            continue
        helpers[name] = Helper(
            "\n".join(lines[start - 1 : node.end_lineno]), frozenset(_names_in(node))
        )
    return {name: helper for name, helper in helpers.items() if name not in ALWAYS_RESERVED}


def _names_in(tree: ast.AST) -> Iterator[str]:
    return (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _import_lines(group: Sequence[tuple[str, str]], used: set[str]) -> str:
    lines: list[str] = []
    members: defaultdict[str, list[str]] = defaultdict(list)
    for module, name in group:
        if name.rpartition(" ")[2] in used:
            (members[module] if module else lines).append(name if module else f"import {name}")
    return "\n".join(
        [*lines, *(f"from {m} import {', '.join(names)}" for m, names in members.items())]
    )


def _docstring(measures: Measures, dialect: Dialect) -> str:
    program = measures.graph.program
    inputs = (
        f"`{name}` at {dialect.shape_comment(measures.sized.shapes[name])}"
        for name in measures.graph.inputs
    )
    layout = "(N, C, *spatial)" if dialect.needs_channels else "(N, *spatial, C)"
    rules = [f"({axis.runs if axis else 'unknown'})" for axis in measures.axes]
    sizes = " by ".join(rules if len(set(rules)) > 1 else rules[:1])
    sizes = sizes and f" It takes every size that runs {sizes}."
    return docstring(
        [
            f"{program.name}: {program.description}" if program.description else program.name,
            program.source and f"Source: {program.source}",
            f"Tensors are {layout}. Comments give shapes for {listed(inputs)}.{sizes}",
            program.assumed and ["Assumed:", *program.assumed],
            "Generated by unetspec.",
        ],
        depth=0,
    )
