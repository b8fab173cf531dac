"""Chooses the tensors that get a bar, and says what each arrow between them does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from unetspec.analysis.measures import Measures
from unetspec.ir import ops
from unetspec.ir.arguments import Dimensions
from unetspec.ir.graph import Body, Call, Node, Repeat, nodes_of, result_of
from unetspec.reports.lines import axes_text, title_of

Kind = Literal["conv", "pointwise", "down", "up", "skip", "crop", "dense", "block", "other"]
IN_PLACE = (ops.Activation, ops.Norm, ops.Dropout, ops.Rescale, ops.Pad)
SIGNS = {"add": "+", "subtract": "−", "multiply": "×"}
LONGEST_RUN, LARGEST_OPEN_BLOCK = 4, 6


class Arrow(NamedTuple):
    source: "Bar"
    kind: Kind
    words: str


@dataclass(eq=False)
class Bar:
    shape: Dimensions
    scale: float  # its share of the input's positions; 0 for a fixed size
    arrows: list[Arrow] = field(default_factory=list)
    name: str = ""  # of an input, an output or a closed block
    sign: str = ""  # of a sum or a product
    copied: float = 0  # the share of its channels that skips bring
    is_end: bool = False
    is_concat: bool = False


def bars_of(measures: Measures) -> list[Bar]:
    """Each after those that it reads."""
    graph, bars, at = measures.graph, [], dict[str, Bar]()
    readers = Counter(
        [*graph.outputs.values(), *(p for node, op in graph.ops() for p in _read(node, op))]
    )
    cropped: set[str] = set()

    def new(path: str, arrows: list[Arrow], name: str = "") -> Bar:
        shape = measures.inference.shapes[path]
        scale = prod(float(size.trend.slope) for size in shape.sizes) * bool(shape.sizes)
        bars.append(Bar(measures.sized.shapes[path], scale, arrows, name))
        at[path] = bars[-1]
        return bars[-1]

    for name in graph.inputs:
        new(name, [], name).is_end = True
    for body in (part for step in graph.steps for part in _parts(step.body)):
        node, path = next(nodes_of(body)), result_of(body).path
        if path not in graph.used:
            continue
        if not isinstance(body, Node):
            inner = {one.path for one in nodes_of(body)}
            sources = dict.fromkeys(
                at[p] for one in nodes_of(body) for p in one.inputs if p not in inner
            )
            name = (
                body.block.name
                if isinstance(body, Call)
                else f"{len(body.rounds)} times"
                if isinstance(body, Repeat)
                else ""
            )
            new(
                path,
                [Arrow(source, "block", "the block named above the bar") for source in sources],
                name,
            )
            continue
        op, source = node.op, at[node.inputs[0]]
        assert op is not None
        if (isinstance(op, (*IN_PLACE, ops.Crop)) and path not in graph.outputs.values()) or (
            isinstance(op, IN_PLACE) and not source.is_end
        ):
            at[path] = source
            cropped |= {path} if isinstance(op, ops.Crop) or node.inputs[0] in cropped else set()
            if (
                isinstance(op, ops.Norm | ops.Activation)
                and len(source.arrows) == 1
                and readers[node.inputs[0]] == 1
            ):
                arrow = source.arrows[0]
                source.arrows[0] = arrow._replace(
                    words=f"{arrow.words}, {_lower(op.kind)}"
                    if arrow.kind != "block"
                    else arrow.words
                )
        elif isinstance(op, ops.Merge):
            size = measures.sized.shapes[path][:-1]
            cuts = [
                p in cropped or (op.fit == "crop" and measures.sized.shapes[p][:-1] != size)
                for p in node.inputs
            ]
            bar = new(
                path,
                [
                    Arrow(at[p], "crop" if cut else "skip", "copy and crop" if cut else "copy")
                    for p, cut in zip(node.inputs, cuts, strict=True)
                ],
            )
            bar.sign, bar.is_concat = SIGNS.get(op.kind, ""), op.kind == "concat"
        else:
            bar = new(path, [])
            bar.arrows = [Arrow(source, *_action(op, source, bar))]
            bar.arrows += (
                [Arrow(at[node.inputs[2]], "skip", "pool indices")]
                if isinstance(op, ops.MaxUnpool)
                else []
            )
    for name, path in graph.outputs.items():
        at[path].name, at[path].is_end = name, True
    return _absorbed(bars)


def _read(node: Node, op: ops.Op) -> tuple[str, ...]:
    return node.inputs[:1] if op.row_arguments else node.inputs


def _parts(body: Body) -> Iterator[Body]:
    """Single ops; but a long run, or a large block with branches inside, stays closed."""
    if isinstance(body, Repeat) and len(body.rounds) <= LONGEST_RUN:
        yield from (part for one in body.rounds for part in _parts(one))
    elif isinstance(body, Call):
        drawn = [node.op for node in nodes_of(body) if not isinstance(node.op, IN_PLACE)]
        is_closed = len(drawn) > LARGEST_OPEN_BLOCK and any(
            isinstance(op, ops.Multiply) for op in drawn
        )
        yield from (
            [body] if is_closed else (part for step in body.steps for part in _parts(step.body))
        )
    else:
        yield from [body] if isinstance(body, Repeat) else nodes_of(body)


def _lower(kind: str) -> str:
    title = title_of(kind)
    return (
        title
        if title[1].isupper() or (title.endswith(("ReLU", "LU6", "SiLU")) and " " not in title)
        else title[0].lower() + title[1:]
    )


def _action(op: ops.Op, source: Bar, result: Bar) -> tuple[Kind, str]:
    words, rank = _lower(op.kind), len(source.shape) - 1
    if isinstance(op, ops.Convolution | ops.Pool):
        words += f" {axes_text(op.kernel, rank)}"
    if isinstance(op, ops.Dense):
        return "dense", words
    if result.scale != source.scale and result.scale and source.scale:
        return "down" if result.scale < source.scale else "up", f"strided {words}" if isinstance(
            op, ops.Conv
        ) else words
    if isinstance(op, ops.Convolution):
        return "pointwise" if set(axes_text(op.kernel, rank).split("×")) == {"1"} else "conv", words
    return "other", words


def _absorbed(bars: list[Bar]) -> list[Bar]:
    """What only a concat reads is drawn as a part of it, as is usual for an up-convolution."""
    readers, gone = Counter(arrow.source for bar in bars for arrow in bar.arrows), set()
    for bar in bars:
        for index, (inner, _, _) in enumerate(bar.arrows if bar.sign else ()):
            is_private = readers[inner] == 1 and len(inner.arrows) == 1 and not inner.name
            if (
                is_private and readers[inner.arrows[0].source] > 1 and index
            ):  # a shortcut's own layer
                bar.arrows[index] = inner.arrows[0]
                gone.add(inner)
        waiting, kept, made = bar.arrows[::-1] if bar.is_concat else [], [], 0
        is_wide = len(bar.arrows) > 3
        while waiting:
            arrow = waiting.pop()
            inner = arrow.source
            is_own = (
                readers[inner] == 1 and not inner.name and arrow.kind not in ("down", "up", "crop")
            )
            if is_own and inner.is_concat and arrow.kind == "skip":
                waiting += inner.arrows[::-1]
            elif (
                is_own
                and len(inner.arrows) == 1
                and (inner.arrows[0].kind in ("up", "down") or (is_wide and arrow.kind == "skip"))
                and (is_wide or inner.arrows[0].kind == "up")
            ):
                first = inner.arrows[0]
                made += (inner.shape[-1] or 0) * (arrow.kind == "skip")
                waiting.append(
                    first
                    if arrow.kind == "skip"
                    else first._replace(words=f"{first.words} and conv")
                )
            else:
                kept.append(arrow)
                continue
            gone.add(inner)
        if bar.is_concat:
            bar.arrows, bar.copied = list(dict.fromkeys(kept)), 1 - made / (bar.shape[-1] or 1)
    return [bar for bar in bars if bar not in gone]
