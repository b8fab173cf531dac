"""Judges all of a spec's claims, so that one slip gives one report."""

from collections.abc import Sequence
from dataclasses import replace

from unetspec.analysis import claims as testing
from unetspec.analysis.claims import SHAPES, Claim, holds
from unetspec.analysis.edits import EditSearch
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import Diagnostic, Label, counted
from unetspec.ir.graph import Graph
from unetspec.ir.ops.rules import Shape
from unetspec.ir.program import Expectation
from unetspec.ir.sizes import Size

ERRATUM_HINT = "if the source itself is wrong, say so with `erratum`"


def judge(claims: Sequence[Claim], measures: Measures) -> tuple[list[Diagnostic], Measures]:
    """The reports, and the network as it would be with the reported slips put right.

    A claim is reported only if it is false of both the real and that mended network.
    """
    search = EditSearch(claims)
    mended = measures
    reports: list[Diagnostic] = []
    notes: list[Diagnostic] = []
    followers: dict[int, int] = {}
    for claim in claims:
        found = testing.actual(claim, measures)
        if found is None or not testing.wrong_places(claim, found):
            continue
        message = testing.describe(claim, found, measures.graph)
        span = testing.span_of(claim, found)
        if claim.expectation.erratum:
            notes.append(Diagnostic("erratum", f"{message}: {claim.expectation.erratum}", span))
        elif mended is not measures and holds(claim, mended) is not False:
            followers[len(reports) - 1] = followers.get(len(reports) - 1, 0) + 1
        else:
            report = Diagnostic(
                "false-claim", message, span, testing.other_convention(claim, measures)
            )
            if not report.help:
                report, mended = _explained(report, claim, mended, search)
            reports.append(report)
    for index, count in followers.items():
        more = f"{counted(count, 'later claim')} would then hold too"
        reports[index] = replace(reports[index], help=f"{reports[index].help} ({more})")
    return [*reports, *notes, *_needless_errata(claims, measures)], mended


def _explained(
    report: Diagnostic, claim: Claim, measures: Measures, search: EditSearch
) -> tuple[Diagnostic, Measures]:
    if not search.afford(measures):
        return replace(report, help=ERRATUM_HINT), measures
    options = [(search.faults(measures), measures)]
    hint, labels = ERRATUM_HINT, ()
    if best := search.best(claim, measures):
        edit, edited = best
        faults = search.faults(edited)
        caveat = ", but break something else" if faults >= options[0][0] else ""
        hint = f"{edit} would make it true{caveat}; {ERRATUM_HINT}"
        written = edit.row.arguments.get(edit.key)
        report = replace(
            report, labels=(Label(written.span, f"or {edit.text} here"),) if written else labels
        )
        options.append((faults, edited))
    paths = testing.paths_of(claim, measures.graph)
    if claim.key in SHAPES and paths and None not in claim.claimed:
        *sizes, channels = (size or 0 for size in claim.claimed)
        assumed = {**measures.assumed, paths[0]: Shape(tuple(map(Size, sizes)), channels)}
        as_printed = Measures(measures.graph, measures.sized.sizes, assumed)
        options.append((search.faults(as_printed), as_printed))
    return replace(report, help=hint), min(options, key=lambda option: option[0])[1]


def _needless_errata(claims: Sequence[Claim], measures: Measures) -> list[Diagnostic]:
    justified = {
        id(claim.expectation)
        for claim in claims
        if claim.expectation.erratum
        and (not holds(claim, measures) or None in measures.sized.sizes)
    }
    message, hint = "this `erratum` excuses nothing: no claim beside it is false", "remove it"
    return [
        Diagnostic("needless-erratum", message, expectation.erratum_span, hint)
        for expectation in _expectations(measures.graph)
        if expectation.erratum and id(expectation) not in justified
    ]


def _expectations(graph: Graph) -> list[Expectation]:
    found = (*(row.expectation for row in graph.program.rows), graph.program.expectation)
    return [expectation for expectation in found if expectation]
