"""What an output's numbers mean: its last activation, followed through the rows after it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unetspec.analysis.cost import weights_of
from unetspec.analysis.shapes import infer
from unetspec.ir.graph import Graph, Node
from unetspec.ir.ops.effects import ActivationKind, Effect
from unetspec.ir.ops.rules import Shape
from unetspec.ir.sizes import ONE


class OutputForm(NamedTuple):
    """An output is `scale * y + offset`, where `y` is what `activation` says.

    sigmoid: each channel is a probability of its own, whichever rows made it one.
    softmax, log_softmax: the channels, or their exponentials, sum to one.
    tanh, relu: from -1 to 1, and from 0 up.
    other: it comes from another activation, or from a log_softmax that is no longer one.
    none: unbounded logits.
    """

    activation: ActivationKind
    removable: bool  # `strip_heads` can give the logits whose activation is exactly `y`
    scale: float = 1.0  # never zero, but it may be negative
    offset: float = 0.0
    # A softmax that still has all its channels, though padding or pooling has spoiled their sum.
    was_softmax: bool = False


LOGITS = OutputForm("none", removable=False)
OTHER = OutputForm("other", removable=False)
HEADS = ("sigmoid", "softmax", "log_softmax")


def output_form(graph: Graph, output: str) -> OutputForm:
    """The form of the output with this name, in inference."""
    inference = infer(graph)
    forms = dict.fromkeys(graph.inputs, LOGITS)
    for node, op in graph.ops():
        sources = [forms.get(path, LOGITS) for path in value_inputs(node)]
        keeps_channel_count = _keeps_channel_count(inference.shapes, node)
        form = _after(op.effect(), sources, keeps_channel_count)
        competed = all(own.activation == "softmax" or own.was_softmax for own in sources)
        is_followed = op.effect().action != "activates" and form.activation == "sigmoid"
        form = form._replace(was_softmax=competed and keeps_channel_count and is_followed)
        # `strip_heads` may have to copy a row, which would lose its weights.
        if form.removable and node.path in inference.shapes and weights_of(inference, node):
            form = form._replace(removable=False)
        forms[node.path] = form._replace(scale=_rounded(form.scale), offset=_rounded(form.offset))
    return forms[graph.outputs[output]]


def value_inputs(node: Node) -> tuple[str, ...]:
    """The inputs whose values a node passes on, unlike one that only lends it a size."""
    assert node.op is not None
    return node.inputs if node.op.effect().reads_all_inputs else node.inputs[:1]


def _rounded(number: float) -> float:
    """So that a sum of n outputs, rescaled by 1/n, has a scale of exactly one."""
    return float(f"{number:.12g}")


def _keeps_channel_count(shapes: Mapping[str, Shape], node: Node) -> bool:
    counts = set()
    for path in (*value_inputs(node), node.path):
        if path not in shapes or any(size != ONE for size in shapes[path].flattened):
            return False
        counts.add(shapes[path].channels)
    return len(counts) == 1


def _after(effect: Effect, sources: Sequence[OutputForm], keeps_channel_count: bool) -> OutputForm:
    first = sources[0]
    match effect.action:
        case "computes":
            return LOGITS
        case "activates":
            return OutputForm(effect.activation, removable=effect.activation in HEADS)
        case "rescales":
            return _rescaled(first, effect.factor, effect.offset)
        case "concatenates":
            return _joined([_per_channel(source) for source in sources])
        case "adds":
            return _sum(sources, keeps_channel_count)
        case "subtracts":
            negated = [_rescaled(source, -1, 0) for source in sources[1:]]
            return _sum([first, *negated], keeps_channel_count)
        case "multiplies":
            return _product([_per_channel(source) for source in sources])
        case "passes_on" | "picks_positions":
            form = first
        case "picks_values":
            form = _per_channel(first)
        case "regroups":
            form = first if keeps_channel_count else _per_channel(first)
        case "takes_maxima":
            # Under a negative scale, the largest value comes from the smallest logit.
            form = _per_channel(first)
            form = form._replace(removable=form.removable and form.scale > 0)
        case "averages":
            form = OTHER if first.activation == "log_softmax" else first._replace(removable=False)
    return _with_zeros(_per_channel(form)) if effect.zeros else form


def _per_channel(form: OutputForm) -> OutputForm:
    """What is still true of each value, once a position's channels no longer belong together."""
    if form.activation == "softmax":
        return form._replace(activation="sigmoid", removable=False)
    return OTHER if form.activation == "log_softmax" else form


def _rescaled(form: OutputForm, factor: float, offset: float) -> OutputForm:
    if factor == 0:
        return LOGITS
    if form in (LOGITS, OTHER):
        return form
    return form._replace(scale=form.scale * factor, offset=form.offset * factor + offset)


def _bounds(form: OutputForm) -> tuple[float, float]:
    """The lowest and highest value of a sigmoid, softmax or tanh form."""
    start = form.offset - form.scale if form.activation == "tanh" else form.offset
    end = form.offset + form.scale
    return min(start, end), max(start, end)


def _spanning(activation: ActivationKind, values: Sequence[float]) -> OutputForm:
    """The sigmoid or tanh form whose range just holds these values."""
    low, high = min(values), max(values)
    if activation == "tanh":
        return OutputForm("tanh", False, (high - low) / 2, (high + low) / 2)
    return OutputForm("sigmoid", False, high - low, low)


def _shared_activation(forms: Sequence[OutputForm]) -> ActivationKind:
    """Forms of different kinds have no meaning in common."""
    activation = forms[0].activation
    return activation if all(form.activation == activation for form in forms) else "none"


def _same_sign(forms: Sequence[OutputForm]) -> bool:
    return len({form.scale > 0 for form in forms}) == 1


def _with_zeros(form: OutputForm) -> OutputForm:
    if form in (LOGITS, OTHER):
        return form
    if form.activation == "relu":
        return _joined([form, form._replace(offset=0.0)])
    low, high = _bounds(form)
    if low <= 0 <= high:
        return form._replace(removable=False)
    return _spanning(form.activation, [low, high, 0.0])


def _joined(forms: Sequence[OutputForm]) -> OutputForm:
    first, activation = forms[0], _shared_activation(forms)
    if activation == "none":
        return LOGITS
    if all((form.scale, form.offset) == (first.scale, first.offset) for form in forms):
        return first._replace(removable=all(form.removable for form in forms))
    if activation != "relu":
        return _spanning(activation, [end for form in forms for end in _bounds(form)])
    if not _same_sign(forms):
        return LOGITS
    offsets = [form.offset for form in forms]
    return first._replace(offset=min(offsets) if first.scale > 0 else max(offsets))


def _sum(forms: Sequence[OutputForm], keeps_channel_count: bool) -> OutputForm:
    activation = _shared_activation(forms)
    if activation == "none":
        return LOGITS
    if activation in ("other", "log_softmax"):
        return OTHER
    if _same_sign(forms):
        scale, offset = sum(form.scale for form in forms), sum(form.offset for form in forms)
        total = OutputForm(activation, False, scale, offset)
        return total if keeps_channel_count else _per_channel(total)
    if activation == "relu":
        return LOGITS
    lows, highs = zip(*map(_bounds, forms), strict=True)
    return _spanning(activation, [sum(lows), sum(highs)])


def _product(forms: Sequence[OutputForm]) -> OutputForm:
    activation = _shared_activation(forms)
    if activation not in ("sigmoid", "tanh"):
        return LOGITS
    result = forms[0]
    for form in forms[1:]:
        result = _spanning(activation, [a * b for a in _bounds(result) for b in _bounds(form)])
    return result
