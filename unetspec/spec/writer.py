"""Writes plain data as a spec that reads like a table: one row a line."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from unetspec.diagnostics.wording import printable
from unetspec.ir.ops import OPS
from unetspec.spec.yaml_tree import NULLS

WIDTH = 100
COMMENT = "#"  # the key of a row's comment
FIRST_KEYS = "filters units kernel stride padding output_padding dilation groups".split()
_PLAIN_IN_A_ROW = re.compile(r"[\w(][\w ./*+×()-]*(?<! )|-[\d.]+")
_PLAIN_ON_A_LINE = re.compile(r"(?!.*(: | #|:$| $))[\w(].*")


def write_spec(document: Mapping[str, Any]) -> str:
    return "\n".join(_section(document, "")) + "\n"


def flow(value: object) -> str:
    """A value as it stands inside a row."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(_pairs(value))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, str):
        return _text(value, _PLAIN_IN_A_ROW)
    if isinstance(value, float):
        return re.sub(r"(?<=e-)0|\.0$", "", repr(value))
    return json.dumps(value)


def _text(text: str, plain: re.Pattern[str]) -> str:
    text = printable(text)
    return (
        text
        if plain.fullmatch(text) and text not in NULLS
        else json.dumps(text, ensure_ascii=False)
    )


def _pairs(mapping: Mapping[str, object]) -> list[str]:
    return [f"{flow(key)}: {flow(item)}" for key, item in mapping.items() if key != COMMENT]


def _section(mapping: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in mapping.items():
        head, inner = f"{indent}{flow(key)}:", indent + "  "
        if not value:
            continue
        if key == "layers":
            yield head
            yield from (line for row in value for line in _row(row, inner))
        elif key == "assumed":
            yield head
            yield from (f"{inner}- {_text(line, _PLAIN_ON_A_LINE)}" for line in value)
        elif key == "defaults":
            yield head
            yield from (f"{inner}{op}: {flow(values)}" for op, values in value.items())
        elif key == "blocks":
            yield head
            for name, block in value.items():
                yield f"{inner}{flow(name)}:"
                yield from _section(block, inner + "  ")
        else:
            yield (
                f"{head} "
                f"{_text(value, _PLAIN_ON_A_LINE) if isinstance(value, str) else flow(value)}"
            )


def _row(row: Mapping[str, object], indent: str) -> list[str]:
    # A line breaks only between pairs.
    text = ", ".join(pair.replace(" ", "\0") for pair in _pairs(row)) + "}"
    wrapped = textwrap.wrap(
        text,
        WIDTH,
        initial_indent=f"{indent}- {{",
        subsequent_indent=f"{indent}   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    lines = [line.replace("\0", " ") for line in wrapped]
    if COMMENT in row:
        lines[-1] += f"  # {printable(str(row[COMMENT]))}"
    return lines


def plain_arguments(kind: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without the op's own defaults, and with one value where all axes agree."""
    op, found = OPS[kind], dict[str, Any]()
    for key in dict.fromkeys([*FIRST_KEYS, *op.model_fields]):
        if key in arguments and key in op.keys():  # noqa: SIM118
            value = _collapsed(arguments[key]) if key in op.per_axis else arguments[key]
            default = op.model_fields[key].default
            default = found.get("kernel") if (key, default) == ("stride", None) else default
            found |= {} if value in (default, None) else {key: value}
    return found


def _collapsed(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    axes = tuple(v[0] if isinstance(v, tuple) and v[0] == v[1] else v for v in value)
    return axes[0] if len(set(axes)) == 1 and isinstance(axes[0], int) else axes
