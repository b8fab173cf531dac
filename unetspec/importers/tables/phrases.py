"""Reads a description of layers, such as `2 × (3×3 conv, 64, /2 + BN + ReLU)`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

from unetspec.diagnostics import UsageError
from unetspec.importers.tables.entries import MAIN_KINDS, NotUnderstood, Step
from unetspec.importers.tables.vocabulary import FILLERS, KEYS, KINDS, SETTINGS
from unetspec.ir.ops import OPS
from unetspec.ir.values import Ledger, Reported, Scope
from unetspec.spec.files import read_value

NUMBER = r"\d{1,9}(?:\.\d+)?(?:e-\d\d?)?|\.\d+"
TUPLE = r"\d{1,9}(?:(?: ?[×x*] ?\d{1,9})+|\^[23])|[(\[] ?\d{1,9}(?: ?, ?\d{1,9})+ ?[)\]]"
JOINS = ("concat", "add", "subtract", "multiply", "max_unpool")


def _loose(pattern: str) -> str:
    return re.sub(r"(?<!\\d)(?<!\\\)) ", r"[ _-]?", pattern)


def _word(pattern: str) -> str:
    return rf"(?:{_loose(pattern)})(?![a-z])"


def value_of(text: str) -> Any:
    """A number, a word or a list, as a spec would read it."""
    with suppress(UsageError, Reported):
        data = (
            Scope(Ledger(), {}, {})
            .evaluate(read_value(re.sub(r"(?<=\d) ?\* ?(?=\d)", "x", text), ""))
            .data
        )
        return float(data) if isinstance(data, Fraction) else data
    raise NotUnderstood(f"`{text}` is not a value")


def numbers_in(text: str) -> Any:
    if power := re.fullmatch(r"(\d+)\^([23])", text):
        return (int(power[1]),) * int(power[2])
    values = [float(n) if re.search("[.e]", n) else int(n) for n in re.findall(NUMBER, text)]
    return tuple(values) if len(values) > 1 else values[0]


@dataclass
class Phrase:
    steps: list[Step] = field(default_factory=list)
    repeat: int = 1
    mentions: list[str] = field(default_factory=list)  # other lines that a merge names
    called: bool = False  # whether the last layer's name was followed by a bracket
    _start: int = 0  # where the present part's steps begin

    def add_kind(self, name: str, rank: str | None) -> None:
        kind, _, hint = name.partition(":")
        last = self.steps[-1] if self.steps[self._start :] else None
        if last and kind == "dense" and last.kind in ("activation", "conv", "dense", "upsample"):
            kind = "identity"  # "linear" as an activation
        if (
            last is None
            or last.kind not in (None, "activation")
            or (
                last.kind is None and kind not in (*MAIN_KINDS, "input", "pixel_shuffle", "dropout")
            )
        ):
            self.steps.append(last := Step())
        last.kind, last.rank = kind, int(rank) if rank else None
        last.hints |= {hint} - {""}

    def target(self, key: str) -> Step:
        """The step that a value belongs to: the latest that could take it, or else the next."""
        for step in reversed(self.steps[self._start :]):
            takes = step.kind in (None, "input", *MAIN_KINDS) or (
                step.kind in OPS and key in OPS[step.kind or ""].model_fields
            )
            takes = takes and not (
                key == "filters" and step.kind in ("max_pool", "avg_pool", "upsample")
            )
            if (
                key == "number"
                and step.kind in ("dropout", "leaky_relu", "pixel_shuffle")
                and not step.numbers
            ):
                return step
            if key == "number" and "norm" in (step.kind or "") and self.called:
                return step
            if takes or (
                key == "tuple" and step.kind in ("reshape", "pixel_shuffle", "crop", "pad")
            ):
                taken = (
                    step.tuples or "kernel" in step.arguments
                    if key == "tuple"
                    else key in step.arguments
                )
                if not taken:
                    return step
                break
        self.steps.append(Step())
        return self.steps[-1]

    def set(self, key: str, value: Any) -> None:
        last = self.steps[-1].kind if self.steps else None
        key = "rate" if key == "padding" and last == "dropout" else key
        key = "dilation" if key == "rate" and last != "dropout" else key
        self.target(key).arguments[key] = value

    def end_part(self) -> None:
        self._start = len(self.steps)


Action = Callable[[Phrase, re.Match[str]], object]


def _times(phrase: Phrase, found: re.Match[str]) -> None:
    last = phrase.steps[-1] if phrase.steps else None
    if last and last.kind in ("upsample", "pixel_shuffle") and not found["closed"]:
        last.arguments["factor"] = int(found["n"])
    else:
        phrase.repeat *= int(found["n"])


def _short_form(phrase: Phrase, found: re.Match[str]) -> None:
    phrase.end_part()
    phrase.add_kind("conv", None)
    phrase.steps[-1].arguments |= {"kernel": int(found[1]), "filters": int(found[2])}


def _tuple(phrase: Phrase, found: re.Match[str]) -> None:
    if phrase.called and "norm" in (phrase.steps[-1].kind or ""):
        phrase.steps[-1].numbers += numbers_in(found[0])
    else:
        phrase.target("tuple").tuples.append(numbers_in(found[0]))


def _channels(phrase: Phrase, found: re.Match[str]) -> None:
    phrase.set("channels_in", int(found[1]))
    phrase.set("filters", int(found[2]))


def _positional(phrase: Phrase, found: re.Match[str]) -> None:
    """As in PyTorch's `Conv2d(3, 64, 3, 1, 1)`."""
    is_pool = "pool" in (phrase.target("kernel").kind or "")
    keys = ("channels_in", "filters", "kernel", "stride", "padding")[2 * is_pool :]
    for key, value in zip(keys, numbers_in(found[1]), strict=False):
        phrase.set(key, value)


def _repeat(phrase: Phrase, found: re.Match[str], times: int | None = None) -> None:
    phrase.repeat *= times or int(found["n"])


def _kind(kind: str, phrase: Phrase, found: re.Match[str]) -> None:
    rank = re.search(r"([123])[ -]?d", found[0], re.IGNORECASE)
    phrase.add_kind(kind, rank[1] if rank else None)


def _setting(key: str, value: Any, phrase: Phrase, found: re.Match[str]) -> None:
    phrase.set(key, numbers_in(found["value"]) if value is None else value)


def _filters(phrase: Phrase, found: re.Match[str]) -> None:
    """Also `3×3 filters`."""
    value = numbers_in(found["value"])
    if isinstance(value, tuple):
        phrase.target("tuple").tuples.append(value)
    else:
        phrase.set("filters", value)


def _number(phrase: Phrase, found: re.Match[str]) -> None:
    value = numbers_in(found["value"])
    phrase.target("number").numbers.append(value / 100 if "%" in found[0] else value)


def _rules() -> list[tuple[re.Pattern[str], Action]]:
    """At each place in a text, the first that matches applies."""
    value = rf"(?P<value>{TUPLE}|{NUMBER})"
    # After a layer's name may come its rank and its number, as in Conv2d_3.
    ending = r"(?:[ _-]?[123][ -]?d)?(?:_?\d+[a-z]?(?![\d×x.-]| [×x] \d)(?:_\w+)*)?(?![a-wyz])"
    widths = _word("filters?|channels?|ch|feature maps|maps|kernels|units|neurons|classes|way")
    rules: list[tuple[str, Action]] = [
        (r"(\d{1,9}) ?(?:→|->) ?(\d{1,9})\b(?! ?[×x])", _channels),
        (r"(?<=\dd)\(((?:\d+, ?){2,4}\d+|\d+, ?\d+(?=, ?k))[,)]", _positional),
        (r"conv(\d{1,2}) ?- ?(\d{2,5})\b", _short_form),
        (r"(?P<n>\d{1,9}) ?[×x*] ?(?=[(\[{]|[a-z]{2})(?!.*input)", _repeat),
        (r"(?P<n>\d{1,9}) ?[×x*] (?=\d+[×x]\d+ [a-z])(?!.*input)", _repeat),
        (r"(?P<closed>[)\]}] ?)?\(?[×x*] ?(?P<n>\d{1,9})\b(?! ?[×x])", _times),
        (r"(?P<closed>)(?P<n>\d{1,2})[×x](?= *($|[,;)]))", _times),
        (_word("double|two|twice"), partial(_repeat, times=2)),
        (_word("triple|three"), partial(_repeat, times=3)),
        *((_word(words), partial(_setting, *own)) for words, own in SETTINGS.items()),
        *((f"(?:{_loose(words)}){ending}", partial(_kind, kind)) for kind, words in KINDS.items()),
        *(
            (f"(?:{_loose(words)}) ?(?:[=:]|of)? ?{value}", partial(_setting, key, None))
            for key, words in KEYS.items()
        ),
        (rf"{value}[ -]?{widths}", _filters),
        (r"(?P<value>\d{2,9})-?d\b", _filters),
        (rf"{value} {_word('kernel')}", partial(_setting, "kernel", None)),
        (rf"{value} {_word('strides?')}(?! ?[=:]? ?[\d(])", partial(_setting, "stride", None)),
        (rf"(?:{_loose(FILLERS)})(?:_?\d+(?![\d×x.]))?(?![a-z])", lambda *_: None),
        (TUPLE, _tuple),
        (rf"(?P<value>{NUMBER})(?: ?%)?", _number),
        (r"[+;→&]|->", lambda phrase, _: phrase.end_part()),
        (r"[\s,:()\[\]{}/_.'\"=@-]", lambda *_: None),
    ]
    return [(re.compile(pattern, re.IGNORECASE), action) for pattern, action in rules]


_RULES = _rules()
_MENTION = re.compile(
    r"\s*(?:[(\[](?P<inside>.*?)[)\]]"
    r"|(?:(?:with|from|to|of)\b|:)?(?P<rest>[^;]*?)(?=$|;| \+ | then | followed))",
    re.IGNORECASE,
)


def read_phrase(text: str) -> Phrase:
    phrase, at = Phrase(), 0
    while at < len(text):
        found, action = next(
            ((m, action) for pattern, action in _RULES if (m := pattern.match(text, at))),
            (None, None),
        )
        if found is None or action is None:
            word = re.match(r"[\w-]+|.", text[at:])
            raise NotUnderstood(f"`{word and word[0]}` is no layer or setting that a spec has")
        count = len(phrase.steps)
        action(phrase, found)
        at = found.end()
        phrase.called = (
            text[at : at + 1] == "("
            if len(phrase.steps) > count
            else phrase.called and found[0] != ")"
        )
        if (
            len(phrase.steps) > count
            and phrase.steps[-1].kind in JOINS
            and (named := _MENTION.match(text, at))
        ):
            phrase.mentions += names_in(named["inside"] or named["rest"] or "")
            at = named.end()
    # Values that were parted from their layer by a separator go back to it.
    for step in [step for step in phrase.steps[1:] if step.kind is None and not step.tuples]:
        before = next(
            (
                s
                for s in reversed(phrase.steps[: phrase.steps.index(step)])
                if s.kind in (None, *MAIN_KINDS)
            ),
            None,
        )
        if before:
            before.arguments |= step.arguments
            before.numbers += step.numbers
            phrase.steps.remove(step)
    return phrase


def names_in(text: str) -> list[str]:
    parts = re.split(r"[,;+&⊕]| and | with ", re.sub(r"[()\[\]]", " ", text))
    return [name for part in parts if (name := part.strip())]
