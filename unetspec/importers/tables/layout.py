"""Settles a table's rank and axis order, and gives its bare numbers their meaning."""

from collections import Counter
from typing import NamedTuple

from unetspec.importers.tables.entries import Entry, NotUnderstood, Printed, Sizes, Step, Table

NUMBER_KEYS = {
    "conv": "filters", "conv_transpose": "filters", "dense": "filters", "max_pool": "kernel",
    "avg_pool": "kernel", "upsample": "factor", "pixel_shuffle": "factor", "dropout": "rate",
    "leaky_relu": "slope", "group_norm": "groups", "crop": "amount", "pad": "amount",
    "input": "filters",
}  # fmt: skip
TUPLE_KEYS = {
    "upsample": "factor",
    "pixel_shuffle": "factor",
    "reshape": "shape",
    "crop": "amount",
    "pad": "amount",
}


class Claimed(NamedTuple):
    """A printed shape, channels last."""

    sizes: Sizes | None
    channels: int | None
    relative: bool


class Layout(NamedTuple):
    rank: int
    first: bool

    def claimed(self, printed: Printed | None, is_vector: bool = False) -> Claimed:
        if printed is None:
            return Claimed(None, None, False)
        values, first = printed.values, self.first if printed.first is None else printed.first
        values = values[1:] if len(values) == self.rank + 2 else values
        if is_vector and values == (1,) * self.rank and self.rank > 1:
            return Claimed((), None, False)
        if is_vector and sum(n > 1 for n in values) <= 1:
            return Claimed((), max(values), False)
        if len(values) == self.rank + 1:
            return Claimed(
                values[1:] if first else values[:-1], values[0 if first else -1], printed.relative
            )
        if len(values) in (1, self.rank):
            return Claimed(values * (self.rank // len(values)), None, printed.relative)
        raise NotUnderstood(
            f"its shape has {len(values)} numbers, but the network has {self.rank} spatial axes"
        )


def layout_of(table: Table, shape: Sizes | None) -> Layout:
    steps = [step for entry in table.entries for step in entry.steps]
    for entry in table.entries:
        if entry.main and entry.main.kind == "input" and entry.main.tuples:
            entry.output = entry.output or Printed(entry.main.tuples[0])
    shapes = [own for entry in table.entries for own in (entry.input, entry.output) if own]
    longest = max((len(own.values) for own in shapes), default=0)
    windows = [
        own
        for step in steps
        if step.kind in ("conv", "max_pool")
        for own in (*step.tuples, step.arguments.get("kernel"))
        if isinstance(own, tuple)
    ]
    ranks = [step.rank for step in steps if step.rank] or [
        len(own) for own in windows if len(own) < 3 or (len(own) == 3 and max(own) < 8)
    ]
    if shape:
        rank = len(shape) - 1
    elif ranks:
        rank = min(ranks) if longest != 4 or table.framework else max(ranks)
    elif all(step.kind not in ("conv", "conv_transpose") for step in steps) and longest == 1:
        rank = 0
    else:
        rank = (
            min(longest - 1, 3)
            if longest > 2
            or table.framework
            or any(len(own.values) == 2 and own.values[0] != own.values[1] for own in shapes)
            else 2
        )
    votes: Counter[bool] = Counter()
    for entry in table.entries:
        values = (entry.output or entry.input or Printed(())).values[-rank - 1 :]
        main = entry.main
        filters = main and main.arguments.get("filters", main.numbers[0] if main.numbers else None)
        if len(values) == rank + 1 > 1:
            for first, end, others in (
                (True, values[0], values[1:]),
                (False, values[-1], values[:-1]),
            ):
                votes[first] += (
                    3 * (end == filters)
                    + (rank > 1 and len(set(others)) == 1)
                    + 2 * (main is not None and main.kind == "input" and end <= 4)
                )
    if not votes[True] - votes[False] and rank:
        # Through a U-Net, or any classifier, channels grow while the sizes shrink.
        full = [own.values for own in shapes if len(own.values) == rank + 1]
        votes[True] += (
            bool(full)
            and max(own[0] for own in full) / full[0][0]
            > max(own[-1] for own in full) / full[0][-1]
        )
    return Layout(rank, votes[True] > votes[False])


def settle_numbers(entry: Entry, step: Step, rank: int) -> None:
    kind, own = step.kind or "", step.arguments
    for values in step.tuples if kind != "input" else ():
        if kind == "dense":
            own.setdefault("filters", values[-1])

        elif kind in TUPLE_KEYS:
            own.setdefault(TUPLE_KEYS[kind], values)
        elif len(values) > rank and kind.startswith("conv"):
            # As in 3×3×64, or 3×3×32×64.
            own.setdefault("kernel", values[:rank])
            own.setdefault("filters", values[-1])
        else:
            own.setdefault("kernel", values)
    numbers = list(step.numbers)
    if (
        kind.startswith("conv")
        and "kernel" not in own
        and (len(numbers) > 1 or "filters" in own)
        and numbers
        and min(numbers) < 12
    ):
        own["kernel"] = numbers.pop(numbers.index(min(numbers[:2])))
    for number in numbers:
        free = [
            key
            for key in (
                NUMBER_KEYS.get(kind),
                *["stride"] * (kind in ("conv", "conv_transpose", "max_pool", "avg_pool")),
            )
            if key and key not in own
        ]
        if free and (free[0] != "stride" or number <= 4):
            own[free[0]] = number
        elif number not in own.values() and not kind.endswith(
            "norm"
        ):  # a norm may give its channels
            raise NotUnderstood(f"what {number} means in it is not clear")
    if kind == "upsample" and "factor" not in own and own.keys() & {"kernel", "stride"}:
        own["factor"] = own.get("kernel", own.get("stride"))
    for key in (
        own.keys() & {"kernel", "stride", "padding", "dilation"}
        if kind in ("conv", "conv_transpose", "max_pool", "avg_pool")
        else ()
    ):
        if isinstance(own[key], tuple) and len(own[key]) != rank:
            raise NotUnderstood(
                f"its {key} has {len(own[key])} values, but the network has {rank} spatial axes"
            )
        if isinstance(own[key], float) or (
            key != "padding" and (isinstance(own[key], str) or own[key] == 0)
        ):
            raise NotUnderstood(f"its {key} cannot be {own[key]}")
