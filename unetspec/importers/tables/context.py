"""One entry on its way into the network, with what the table claims of it."""

from math import prod

from unetspec.importers.draft import Layer
from unetspec.importers.tables.entries import (
    Entry,
    Printed,
    Sizes,
    Table,
)
from unetspec.importers.tables.geometry import Arguments
from unetspec.importers.tables.layout import Claimed, Layout
from unetspec.importers.tables.network import Network
from unetspec.spec.writer import flow

MERGES = ("concat", "add", "subtract", "multiply")
VECTORS = ("dense", "flatten", "global_avg_pool", "global_max_pool")
COLUMN_KEYS = (
    "filters",
    "kernel",
    "stride",
    "padding",
    "dilation",
    "channels_in",
    "groups",
    "bias",
)


class Context:
    def __init__(
        self, network: Network, table: Table, layout: Layout, entry: Entry, following: Entry | None
    ) -> None:
        self.network, self.table, self.layout, self.entry = network, table, layout, entry
        self.torch = table.framework == "torch"
        self.count = entry.parameters
        self.others: list[str] = []  # the layers that it names, besides its first input
        self.rounds_left = 1  # of the present layer, itself included
        # Where a table prints each line's input, the next line's is this one's output.
        joins = following and (
            following.sources or any(step.kind in (*MERGES, "input") for step in following.steps)
        )
        self.claim = self._claimed(
            entry.output or (following.input if following and not joins else None)
        )

    def _claimed(self, printed: Printed | None) -> Claimed:
        if printed is None:
            return self.layout.claimed(None)
        kinds, above = (
            {step.kind for step in self.entry.steps},
            self.network.shapes.get(self.network.above, ()),
        )
        *sizes, last = printed.values
        keeps_size = prod(sizes) > 1 and tuple(sizes) == above[:-1] and not self.layout.first
        if keeps_size and kinds.isdisjoint(
            VECTORS[1:]
        ):  # even a dense layer then acts on each position
            return Claimed(tuple(sizes), last, printed.relative)
        stays_vector = len(above) == 1 and kinds.isdisjoint(["reshape", "input"])
        is_one_number = not sizes and (bool(self.table.framework) or not self.layout.rank)
        return self.layout.claimed(
            printed, not kinds.isdisjoint(VECTORS) or stays_vector or is_one_number
        )

    def guess(self, sentence: str) -> None:
        self.network.guess(self.entry, sentence)

    def say(self, kind: str, guessed: Arguments) -> None:
        for key, value in guessed.items():
            plain = value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
            self.guess(f"`{kind}` has `{key}: {flow(plain)}`")

    @property
    def shape(self) -> Sizes:
        return self.network.shapes[self.network.above]

    def add(self, kind: str, **arguments: object) -> Layer:
        return self.network.add(self.entry, kind, [self.network.above], **arguments)
