"""An op's output channels as a formula in params, which PyTorch's constructors need."""

from math import prod

from unetspec.backends.arithmetic import total
from unetspec.backends.frame import Site
from unetspec.ir import ops
from unetspec.ir.arguments import on_axis
from unetspec.ir.expressions import Expression, Number, Operation, combine


def output_channels(site: Site) -> Expression:
    def argument(key: str) -> Expression:
        formula = site.formula(key)
        return int(getattr(site.op, key)) if formula is None else formula

    op, source = site.op, site.operands[0].channels
    match op:
        case ops.Convolution():
            return argument("filters")
        case ops.Dense():
            return argument("units")
        case ops.Concat():
            return total((operand.channels, 1) for operand in site.operands)
        case ops.Arithmetic():
            return _broadcast(site)
        case ops.Flatten():
            return total([(source, site.flattens_to or 1)])
        case ops.Reshape():
            return op.shape[-1]
        case ops.PixelShuffle():
            return combine("//", source, prod(on_axis(op.factor, a) for a in range(site.rank)))
        case ops.SliceChannels():
            return total([(argument("stop") if op.stop else source, 1), (argument("start"), -1)])
    return source


def _broadcast(site: Site) -> Expression:
    widest = max(shape.channels for shape in site.shapes)
    pairs = zip(site.operands, site.shapes, strict=True)
    formulas = [operand.channels for operand, shape in pairs if shape.channels == widest]
    if widest > 1:
        return formulas[0]
    # All have one channel now, but a param may widen any of them.
    parts = (
        f.operands if isinstance(f, Operation) and f.symbol == "max" else (f,) for f in formulas
    )
    open_ones = list(dict.fromkeys(f for part in parts for f in part if not isinstance(f, Number)))
    return Operation("max", tuple(open_ones)) if open_ones[1:] else next(iter(open_ones), 1)
