"""Pieces of Python source, and how they break into lines as ruff would break them."""

import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

WIDTH = 88
INDENT = "    "


class Bracketed(NamedTuple):
    """`head` ends in an opening bracket, and `tail` starts with its closing one."""

    head: str
    items: tuple["Code", ...]
    tail: str
    comprehension: bool = False  # its items are clauses, with no commas between


Code = str | Bracketed


class Line(NamedTuple):
    code: Code
    comment: str = ""


def call(function: str, /, *arguments: Code, **keywords: Code | None) -> Bracketed:
    """Keywords that are None are left out."""
    named = (around(f"{key}=", code) for key, code in keywords.items() if code is not None)
    return Bracketed(f"{function}(", (*arguments, *named), ")")


def list_of(items: Iterable[Code]) -> Bracketed:
    return Bracketed("[", tuple(items), "]")


def around(before: str, code: Code, after: str = "") -> Code:
    if isinstance(code, str):
        return before + code + after
    return code._replace(head=before + code.head, tail=code.tail + after)


def after(start: str, code: Code) -> Code | None:
    """The rest of `code`, if it starts that way."""
    if isinstance(code, str):
        return code.removeprefix(start) if code.startswith(start) else None
    return (
        code._replace(head=code.head.removeprefix(start)) if code.head.startswith(start) else None
    )


def flat(code: Code) -> str:
    return code if isinstance(code, str) else code.head + _joined(code) + code.tail


def _joined(code: Bracketed) -> str:
    return (" " if code.comprehension else ", ").join(map(flat, code.items))


def lay_out(code: Code, depth: int = 0, comment: str = "") -> Iterator[str]:
    indent, remark = INDENT * depth, f"  # {comment}" if comment else ""
    if isinstance(code, str) or not code.items or len(indent + flat(code) + remark) <= WIDTH:
        yield indent + flat(code) + remark
        return
    yield indent + code.head
    inner = indent + INDENT + _joined(code)
    # Where only a later bracket overflows, a trailing comma makes this the one that opens.
    later = re.match(r"\).*?[(\[]", code.tail)
    opens_later = later and len(indent + flat(code._replace(tail=later[0]))) <= WIDTH
    if len(inner) <= WIDTH and not opens_later and (code.head.endswith("(") or code.comprehension):
        yield inner
    else:
        for item in code.items:
            yield from lay_out(around("", item, "" if code.comprehension else ","), depth + 1)
    yield indent + code.tail + remark


def text_of(lines: Iterable[Line], depth: int) -> str:
    return "\n".join(text for line in lines for text in lay_out(line.code, depth, line.comment))


def literal(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, str):
        return f'"{value}"'  # only words of the language and checked names get here
    if isinstance(value, Fraction | float):
        return repr(float(value)).replace("e-0", "e-").replace("e+", "e")
    return repr(value)


def uniform(values: Sequence[object]) -> str:
    """One value where all axes agree."""
    return literal(values[0] if len(set(values)) == 1 else values)


def docstring(paragraphs: Iterable[str | Sequence[str] | None], depth: int) -> str:
    """Any text stays text. A paragraph given as a list is a heading and its bullets."""
    indent = INDENT * depth
    blocks: list[str] = []
    for paragraph in filter(None, paragraphs):
        head, *bullets = [paragraph] if isinstance(paragraph, str) else paragraph
        lines = _wrapped(head, indent, indent if blocks else indent + '"""')
        for bullet in bullets:
            lines += _wrapped(bullet, indent + "  ", indent + "- ")
        blocks.append("\n".join(lines))
    text = "\n\n".join(blocks)
    return text + ('"""' if "\n" not in text and len(text) <= WIDTH - 3 else f'\n{indent}"""')


def _wrapped(text: str, indent: str, first: str) -> list[str]:
    words = " ".join(text.split())
    safe = "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in words)
    safe = re.sub(r'^"|"(?="|$)', r'\\"', safe) or "."
    wrapper = textwrap.TextWrapper(
        WIDTH, first, indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(safe)


class Names:
    """Hands out identifiers that are valid and distinct."""

    def __init__(self, *reserved: set[str] | frozenset[str]) -> None:
        self.reserved = reserved
        self.taken: set[str] = set()

    def free(self, name: str) -> bool:
        clashes = name in self.taken or any(name in names for names in self.reserved)
        return not clashes and not keyword.iskeyword(name)

    def take(self, wish: str) -> str:
        # Python mangles or reserves names that start with underscores.
        name = re.sub(r"\W", "_", wish, flags=re.ASCII).lstrip("_")
        name = name if name.isidentifier() else f"n{name}"
        stem, number = name, 1
        while not self.free(name):
            name = f"{stem}_{number if number > 1 else ''}"
            number += 1
        self.taken.add(name)
        return name
