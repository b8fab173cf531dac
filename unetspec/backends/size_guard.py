"""The solver's answer as a check that generated code runs on its input."""

from typing import NamedTuple

from unetspec.analysis.formulas import DEEPEST_SHOWN, formula_text
from unetspec.analysis.measures import Measures
from unetspec.analysis.size_set import SizeSet
from unetspec.backends.code import literal
from unetspec.ir.ops.rules import Product

EVERY_SIZE = SizeSet(1, None, 1, (0,))


class Guard(NamedTuple):
    tests: list[str]  # in `size`: one for all axes, or one for each
    reach: int  # how far above a size the next one that works can be
    coupled: list[str]  # in `sizes`: each is true of a size that fails
    example: str


def size_guard(measures: Measures) -> Guard | None:
    sets = [(axis and axis.runs) or EVERY_SIZE for axis in measures.axes]
    smallest = measures.inference.at(tuple(runs.at_least(1) for runs in sets))
    coupled = {
        _coupled_test(condition): None
        for condition in measures.inference.rules.conditions
        if isinstance(condition, Product)
        and 0 < max((size.depth for size in condition.sizes), default=0) <= DEEPEST_SHOWN
        and (condition.exactly or not smallest.holds(condition))
    }
    if not coupled and set(sets) <= {EVERY_SIZE}:
        return None
    tests = (
        []
        if set(sets) == {EVERY_SIZE}
        else list(map(_test, sets if len(set(sets)) > 1 else sets[:1]))
    )
    example = measures.clean if None in measures.sized.sizes and measures.clean else measures.sized
    reach = max(runs.min + runs.period for runs in sets)
    return Guard(tests, reach, list(coupled), literal(example.sizes))


def _test(runs: SizeSet) -> str:
    if runs.min == runs.max:
        return f"size == {runs.min}"
    test = f"{runs.min} <= size <= {runs.max}" if runs.max else f"size >= {runs.min}"
    if runs.period > 1:
        several = len(runs.residues) > 1
        wanted = f"in {literal(runs.residues)}" if several else f"== {runs.residues[0]}"
        test += f" and size % {runs.period} {wanted}"
    return f"size in {literal(runs.also)} or ({test})" if runs.also else test


def _coupled_test(condition: Product) -> str:
    factors = []
    for axis, size in enumerate(condition.sizes):
        text = formula_text(size, f"sizes[{axis}]", python=True)
        factors.append(f"({text})" if len(size.terms) + bool(size.constant) > 1 else text)
    product = " * ".join(factors)
    return f"{product} {'!=' if condition.exactly else '<'} {condition.positions}"
