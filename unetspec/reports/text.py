"""Plain-text tables and short numbers."""

from collections.abc import Container, Sequence

from unetspec.diagnostics.wording import printable


def aligned(rows: Sequence[Sequence[str]], numeric: Container[int] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        )
        for row in rows
    )
    return "\n".join(printable(line.rstrip()) for line in lines)


def short_count(count: int) -> str:
    for unit, size in (("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return str(count)


def bytes_text(count: int) -> str:
    return short_count(count) + ("B" if count >= 1000 else " B")
