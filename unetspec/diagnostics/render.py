"""Diagnostics as text, with the source lines that they point at."""

from collections.abc import Iterator, Sequence

from unetspec.diagnostics.diagnostic import Diagnostic, Span
from unetspec.diagnostics.wording import printable

MOST_SHOWN = 50
EXCERPT_WIDTH = 160


def render(diagnostics: Sequence[Diagnostic]) -> str:
    # Errors come last, where a terminal leaves them in view.
    shown = sorted(diagnostics, key=lambda d: d.severity != "error")[:MOST_SHOWN]
    shown.sort(key=lambda d: d.severity == "error")
    parts = ["\n".join(map(printable, _lines(diagnostic))) for diagnostic in shown]
    if len(diagnostics) > len(shown):
        parts.append(f"… and {len(diagnostics) - len(shown)} more; `check --json` lists all")
    return "\n\n".join(parts)


def _lines(diagnostic: Diagnostic) -> Iterator[str]:
    span = diagnostic.span
    marks = [(span, "^", "")] + [(at, "-", text) for at, text in diagnostic.labels]
    marks.sort(key=lambda mark: (mark[0].source is not span.source, mark[0].line))
    margin = " " * max(len(str(at.line)) for at, _, _ in marks)
    yield f"{diagnostic.severity}[{diagnostic.code}]: {diagnostic.message}"
    source, last_excerpt = None, None
    for at, symbol, text in marks if span.source.text else ():
        if at.source is not source:
            source = at.source
            place = span if source is span.source else at
            yield f"{margin}--> {source.name}:{place.line}:{place.column}"
            yield f"{margin} |"
        line, start = _excerpt(at)
        if (at.line, line) != last_excerpt:
            yield f"{at.line:>{len(margin)}} | {line}".rstrip()
        last_excerpt = at.line, line
        underline = symbol * max(1, min(at.length, len(line) - start))
        yield f"{margin} | {' ' * start}{underline} {text}".rstrip()
    if not span.source.text:
        yield f"{margin}--> {span.source.name}"
    if diagnostic.help:
        yield f"{margin} = help: {diagnostic.help}"


def _excerpt(span: Span) -> tuple[str, int]:
    """The span's line, cut to a readable width, and where the span starts in it."""
    lines = span.source.lines
    line = lines[span.line - 1] if span.line <= len(lines) else ""
    cut = 0 if span.column < EXCERPT_WIDTH else span.column - EXCERPT_WIDTH // 2
    return line[cut : cut + EXCERPT_WIDTH], span.column - 1 - cut
