"""Connects a table's entries into layers, and fills in what each leaves out."""

import re
from collections import defaultdict
from math import prod
from typing import Any

from unetspec.diagnostics import did_you_mean, shape_text
from unetspec.importers.draft import Draft, Layer, Unsupported, make_op
from unetspec.importers.tables.entries import MAIN_KINDS, Entry, NotUnderstood, Sizes, label_of
from unetspec.importers.tables.geometry import Arguments, result_shape
from unetspec.ir import limits
from unetspec.ir.ops import OPS

ABOVE = re.compile(r"prev(ious)?(-layer|-output)?|above|last")


class Network:
    """The layers so far, with their shapes and the names that the table calls them by."""

    def __init__(self, name: str) -> None:
        self.draft = Draft(name)
        self.shapes: dict[str, Sizes] = {}
        self.printed: dict[str, Sizes] = {}  # the table's own spatial sizes, which may be wrong
        self.labels: dict[str, str] = {}
        self.lines: dict[str, int] = {}
        self.above, self._named_line = "", 0
        self.levels: list[str] = []  # the last layer before each halving that is not yet undone
        self.skipped: str | None = None  # the one whose level was last come back to
        self.guesses: defaultdict[str, list[int]] = defaultdict(list)

    def guess(self, entry: Entry, sentence: str) -> None:
        self.guesses[sentence] += [entry.line] * (entry.line not in self.guesses[sentence][-1:])

    def add_input(self, name: str, shape: Sizes, open_sizes: bool) -> None:
        name = self.above = self.draft.free_name(name)
        self.draft.inputs[name] = (*(None if open_sizes else n for n in shape[:-1]), shape[-1])
        self.shapes[name], self.levels = shape, []

    def add(self, entry: Entry, kind: str, inputs: list[str], **arguments: Any) -> Layer:
        if len(self.draft.layers) >= limits.OPS:
            raise OverflowError
        implied = (
            kind in ("concat", "flatten", "global_avg_pool")
            and entry.main is not None
            and entry.main.kind in MAIN_KINDS
            and entry.main.kind != "avg_pool"
        )
        named = bool(entry.name) and not implied and entry.line != self._named_line
        self._named_line = entry.line if named else self._named_line
        layer = Layer(
            self.draft.free_name(entry.name if named and entry.name else kind),
            kind,
            arguments,
            inputs,
            named=named,
        )
        shapes, given = [self.shapes[name] for name in layer.reads], Arguments()
        if pool := self.draft.layers.get(arguments.get("indices", "")):
            shapes.append(self.shapes[pool.inputs[0]])
            given = {"pool": make_op(pool.kind, pool.arguments)}
        least, most = OPS[kind].arity
        if not least <= len(inputs) <= (most or len(inputs)):
            raise Unsupported(f"`{kind}` cannot take {len(inputs)} inputs")
        before, after = shapes[0], result_shape(kind, arguments | given, shapes)
        layer.arguments = {
            key: own for key, own in make_op(kind, arguments | given) if key in arguments
        }
        self.draft.layers[layer.name], self.shapes[layer.name] = layer, after
        self.above, self.lines[layer.name] = layer.name, entry.line
        if len(before) == len(after) > 1:
            growth = prod(after[:-1]) / max(prod(before[:-1]), 1)
            steps = arguments.get("stride", 2 if kind.endswith("pool") else 1)
            if growth < 1 and steps != 1 and set(steps if isinstance(steps, tuple) else [0]) != {1}:
                self.levels.append(inputs[0])
            elif growth > 1.9 and kind != "pad" and self.levels:
                self.skipped = self.levels.pop()
        return layer

    def named(self, text: str) -> str:
        """The layer that the table refers to in these words."""
        label = label_of(text)
        bare = re.sub(
            r"^((the|output|out|of|from|with|layer|row|no|l|cropped|features?)-)+"
            r"|-(output|out|features?)$",
            "",
            label,
        )
        for wanted in (label, bare, f"layer-{bare}"):
            if wanted in self.labels:
                return self.labels[wanted]
        if ABOVE.fullmatch(label):
            return self.above
        if bare in ("input", "image"):
            return next(iter(self.draft.inputs))
        if text.endswith("…") and (cut := [own for own in self.labels if own.startswith(label)]):
            return self.labels[cut[-1]]
        hint = did_you_mean(label, self.labels)
        raise NotUnderstood(f"no line above it is called `{text}`" + f"; {hint}" * bool(hint))

    def partner(self, entry: Entry, kind: str, channels: int | None) -> str:
        """The skip that a merge most likely reads, where the table names none."""
        *sizes, own = self.shapes[self.above]
        wanted = own if kind != "concat" else channels and channels - own
        earlier = [name for name in reversed(self.shapes) if name != self.above]
        if kind == "concat":
            candidates = [
                name
                for name in (self.skipped, *earlier)
                if name and (name == self.skipped or list(self.shapes[name][:-1]) == sizes)
            ]
        else:
            # A residual sum goes back over at least one layer with weights.
            starts = [
                layer.inputs[0]
                for layer in reversed(self.draft.layers.values())
                if OPS[layer.kind].fuses
            ]
            same = [name for name in starts if list(self.shapes[name][:-1]) == sizes]
            candidates = [
                name
                for name in (self.skipped, *same[1:2], *same[:1])
                if name and list(self.shapes[name][:-1]) == sizes
            ]
        found = next((name for name in candidates if wanted in (None, self.shapes[name][-1])), None)
        if found is None or (kind == "concat" and not wanted and found != self.skipped):
            raise NotUnderstood(
                f"it does not name what it joins to {shape_text((*sizes, own))}, and "
                "no line above is a clear match"
            )
        self.guess(
            entry,
            "it joins the output of "
            f"{f'line {self.lines[found]}' if found in self.lines else 'the input'}",
        )
        self.skipped = None
        return found

    def merge(self, entry: Entry, kind: str, inputs: list[str], **arguments: Any) -> Layer:
        if (
            len(
                {
                    self.shapes[name][:-1]
                    for name in inputs
                    if max(self.shapes[name][:-1], default=1) > 1
                }
            )
            > 1
            and "fit" not in arguments
        ):
            arguments["fit"] = "crop"
            self.guess(entry, "the larger of the two is cropped at its centre")
        return self.add(entry, kind, inputs, **arguments)
