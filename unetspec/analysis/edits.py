"""Searches for the one edit to a spec that would make a false claim true."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from unetspec.analysis.claims import SHAPES, Claim, holds
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import SpecError
from unetspec.ir.elaborate import elaborate
from unetspec.ir.graph import Call, Repeat, Step
from unetspec.ir.ops import OPS
from unetspec.ir.program import Program, Row
from unetspec.ir.written import Scalar

MOST_NODES_TRIED = 40_000
ROWS_LOOKED_BACK = 4

SMALL = ("1", "2", "3", "4", "5", "7")
GEOMETRY: Mapping[str, Sequence[str]] = {
    "stride": SMALL[:4],
    "padding": ("same", "valid", "1", "2", "3"),
    "factor": (*SMALL[:4], "8"),
    "kernel": SMALL,
    "ceil": ("true", "false"),
    "output_padding": ("0", "1"),
    "dilation": ("1", "2", "4"),
    "repeat": SMALL[:4],
}
COUNTS: Mapping[str, Sequence[str]] = {
    "bias": ("true", "false"),
    "norm": ("none", "batch_norm"),
    "kernel": SMALL,
    "repeat": SMALL[:4],
}


class Edit(NamedTuple):
    block: str | None
    row: Row
    key: str
    text: str

    def __str__(self) -> str:
        inside = f" in the block `{self.block}`" if self.block else ""
        return f"`{self.key}: {self.text}` on `{self.row.name}`{inside} (line {self.row.span.line})"

    def apply(self, program: Program) -> Program:
        value = Scalar(self.text, self.row.span)
        if self.key == "repeat":
            edited = replace(self.row, repeat=value)
        else:
            edited = replace(self.row, arguments={**self.row.arguments, self.key: value})
        block = program.blocks.get(self.block or "")
        rows = tuple(edited if row is self.row else row for row in (block or program).rows)
        if block is None:
            return replace(program, rows=rows)
        return replace(program, blocks={**program.blocks, block.name: replace(block, rows=rows)})


class EditSearch:
    """Tries edits within a budget that all of a check's claims share."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        self.budget = MOST_NODES_TRIED

    def faults(self, measures: Measures) -> int:
        """Claims that errata excuse are known to be false, and say nothing about an edit."""
        open_claims = (claim for claim in self.claims if not claim.expectation.erratum)
        return sum(not holds(claim, measures) for claim in open_claims) + (not measures.runs)

    def afford(self, measures: Measures) -> bool:
        self.budget -= len(measures.graph.nodes) + len(self.claims)
        return self.budget > 0

    def best(self, claim: Claim, measures: Measures) -> tuple[Edit, Measures] | None:
        """Among the edits that make the claim true, the one that leaves the fewest faults."""
        found: list[tuple[int, int, Edit, Measures]] = []
        for edit in self._candidates(claim, measures):
            if not self.afford(measures):
                break
            try:
                graph, _ = elaborate(edit.apply(measures.graph.program))
            except SpecError:
                continue
            edited = Measures(graph, measures.sized.sizes, measures.assumed)
            if holds(claim, edited):
                found.append((self.faults(edited), len(found), edit, edited))
                if not found[-1][0]:
                    break
        return min(found)[2:] if found else None

    def _candidates(self, claim: Claim, measures: Measures) -> Iterator[Edit]:
        counts = claim.key not in (*SHAPES, "receptive_field")
        choices = dict(COUNTS if counts else GEOMETRY)
        if claim.key in SHAPES:
            width = (str(claim.claimed[-1]),)
            choices = {"filters": width, "units": width, **choices}
        steps = measures.graph.steps
        if claim.row is None:
            suspects = list(steps[::-1])
        else:
            suspects = self._unconfirmed(claim, claim.row, steps)
        seen: set[int] = set()
        for step in suspects:
            yield from _edits(step, None, choices, measures.graph.program, seen)

    def _unconfirmed(self, claim: Claim, index: int, steps: Sequence[Step]) -> list[Step]:
        """The claim's own row, and those that lead to it back to one with a claim of its own."""
        by_name = {step.row.name: step for step in steps[:index]}
        step = steps[index]
        suspects = [] if claim.key == "input" else [step]
        source = step.sources[claim.operand : claim.operand + 1]
        while claim.key != "parameters" and len(suspects) < ROWS_LOOKED_BACK:
            earlier = by_name.get(source[0]) if source else None
            if earlier is None or earlier.row.expectation:
                break
            suspects.append(earlier)
            source = earlier.sources
        return suspects


def _edits(
    step: Step,
    block: str | None,
    choices: Mapping[str, Sequence[str]],
    program: Program,
    seen: set[int],
) -> Iterator[Edit]:
    row = step.row
    if row.broken or id(row) in seen:
        return
    seen.add(id(row))
    keys = program.blocks[row.op].params if row.op in program.blocks else OPS[row.op].keys()
    for key, texts in choices.items():
        if key in keys or (key == "repeat" and row.repeat):
            yield from (Edit(block, row, key, text) for text in texts)
    body = step.body.rounds[0] if isinstance(step.body, Repeat) else step.body
    if isinstance(body, Call):
        for inner in body.steps:
            yield from _edits(inner, body.block.name, choices, program, seen)
