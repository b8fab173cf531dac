"""Sizes as formulas that people read."""

from unetspec.analysis.valid_sizes import Affine, AxisSizes
from unetspec.ir.sizes import Atom, Size

DEEPEST_SHOWN = 6


def size_formula(size: Size, axis: AxisSizes | None) -> str | None:
    """True at every size that runs. None if it is too long to be of use."""
    if size.terms and axis and (affine := axis.affine(size, "runs")):
        return affine_text(affine)
    return formula_text(size) if size.depth <= DEEPEST_SHOWN else None


def affine_text(affine: Affine, n: str = "n") -> str:
    slope, offset = affine
    if not slope:
        return str(offset)
    factor = "" if slope.numerator == 1 else f"{slope.numerator}{'' if n == 'n' else ' × '}"
    if offset.denominator == 1:
        return _plus(
            factor + n + (f"/{slope.denominator}" if slope.denominator > 1 else ""), int(offset)
        )
    divisor = slope.denominator
    return f"({_plus(factor + n, int(offset * divisor))})/{divisor}"


def formula_text(size: Size, n: str = "n", python: bool = False) -> str:
    text = ""
    for atom, factor in size.terms:
        times = "" if abs(factor) == 1 else f"{abs(factor)}{' * ' if python else ''}"
        sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
        text += sign + times + _atom_text(atom, n, python)
    text = _plus(text, size.constant) if text else str(size.constant)
    return text.replace("−", "-") if python else text.replace("-", "−")


def _atom_text(atom: Atom, n: str, python: bool) -> str:
    if atom.kind == "n":
        return n
    operands = [formula_text(operand, n, python) for operand in atom.operands]
    if atom.kind == "min":
        return f"min({', '.join(operands)})"
    inner = f"({operands[0]})" if " " in operands[0] else operands[0]
    return f"({inner} // {atom.divisor})" if python else f"⌊{inner}/{atom.divisor}⌋"


def _plus(text: str, constant: int) -> str:
    return f"{text} {'+' if constant > 0 else '−'} {abs(constant)}" if constant else text
