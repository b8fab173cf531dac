"""Phrases that many messages share."""

from collections.abc import Iterable
from itertools import islice

MOST_COMPARED = 300  # keeps suggestions linear in the size of a spec


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that a word is probably a misspelling of."""
    from difflib import get_close_matches  # only a faulty spec pays for the import

    by_lower_case = {name.lower(): name for name in islice(known, MOST_COMPARED)}
    close = get_close_matches(word.lower()[:80], by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def suggestion(meant: str | None) -> str | None:
    return f"did you mean `{meant}`?" if meant else None


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    return suggestion(closest(word, known))


def listed(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    words = [str(item) for item in islice(items, most + 1)]
    if len(words) > most:
        return ", ".join([*words[:most], "…"])
    return f" {last} ".join([", ".join(words[:-1]), words[-1]] if words[1:] else words)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def shape_text(shape: Iterable[int | None]) -> str:
    return "×".join("?" if size is None else str(size) for size in shape)


def printable(text: str) -> str:
    """Keep a spec's control characters away from the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
