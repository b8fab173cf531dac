"""Runs every analysis on a graph."""

from collections.abc import Iterator, Sequence

from unetspec.analysis import lints
from unetspec.analysis.claims import read_claims
from unetspec.analysis.cost import count_macs, count_parameters
from unetspec.analysis.findings import Findings, Layer
from unetspec.analysis.formulas import affine_text, size_formula
from unetspec.analysis.measures import Measures
from unetspec.analysis.memory import peak_memory
from unetspec.analysis.shapes import leading_input, nominal_sizes
from unetspec.analysis.size_errors import size_errors
from unetspec.analysis.solver import LONGEST_PERIOD
from unetspec.analysis.tiling import tiling
from unetspec.analysis.verdicts import judge
from unetspec.diagnostics import Diagnostic, SpecError, counted, in_order, listed, shape_text
from unetspec.ir.elaborate import spec_scope
from unetspec.ir.graph import Step, nodes_of, result_of
from unetspec.ir.ops.rules import Shape
from unetspec.spec.training import read_train_settings


def diagnose(
    measures: Measures, earlier: Sequence[Diagnostic], changed: Sequence[str]
) -> tuple[Diagnostic, ...]:
    """`earlier` are the loader's reports; `changed` names the params that were overridden."""
    graph = measures.graph
    scope = spec_scope(graph)
    claims = list(read_claims(graph, scope))
    found = [*earlier, *scope.ledger.diagnostics]
    errors = [*measures.inference.diagnostics, *size_errors(measures.sized, measures.axes)]
    nominal = nominal_sizes(graph)
    resized = nominal != measures.sized.sizes
    if not (changed or resized):
        verdicts, mended = judge(claims, measures)
        found += (
            v for v in verdicts if not (scope.ledger.diagnostics and v.code == "needless-erratum")
        )
        if mended is not measures and mended.runs:
            errors = []  # the slip that a false claim shows is their cause too
    elif claims:
        reasons = [f"the input size {shape_text(nominal)}"] * resized
        reasons += [f"the default {listed(changed)}"] * bool(changed)
        message = f"skipped {counted(len(claims), 'claim')}, made for {' and '.join(reasons)}"
        found.append(Diagnostic("claims-skipped", message, claims[0].written.span))
    if graph.program.train:
        try:
            read_train_settings(graph)
        except SpecError as error:
            found += error.diagnostics
    found += [*errors, *lints.activations(measures.sized), *lints.inherited_heads(graph)]
    found += [*lints.off_centre(measures.sized), *_unsolved(measures)]
    if not earlier:  # a row with an error may well have been the reader
        found += lints.unused(graph)
    return in_order(found)


def _unsolved(measures: Measures) -> Iterator[Diagnostic]:
    if None in measures.axes:
        message = (
            f"the valid sizes are too intricate to list (the period limit is {LONGEST_PERIOD:,}); "
            "each given size is still checked"
        )
        yield Diagnostic("unsolved", message, leading_input(measures.graph).span)
    elif measures.runs and None not in measures.sized.sizes and measures.fields is None:
        message = "the receptive field is too intricate to work out"
        yield Diagnostic("unsolved", message, leading_input(measures.graph).span)


def findings(measures: Measures, diagnostics: Sequence[Diagnostic], batch: int) -> Findings:
    graph, sized = measures.graph, measures.sized
    concrete = measures.runs and None not in sized.sizes
    return Findings(
        name=graph.program.name,
        diagnostics=diagnostics,
        description=graph.program.description,
        assumed=graph.program.assumed,
        inputs={name: sized.shapes.get(name) for name in graph.inputs},
        outputs={name: sized.shapes.get(path) for name, path in graph.outputs.items()},
        layers=[_layer(step, measures) for step in graph.steps],
        parameters=count_parameters(measures.inference, graph.nodes.values()),
        macs=count_macs(sized, graph.nodes.values()),
        receptive_field=measures.receptive_field(*graph.outputs.values()),
        sizes=measures.axes,
        output_rule=list(_output_rule(measures)) if measures.axes else [],
        memory=peak_memory(sized, batch) if concrete else None,
        tiling=tiling(measures),
    )


def _layer(step: Step, measures: Measures) -> Layer:
    nodes, path = list(nodes_of(step.body)), result_of(step.body).path
    shape = measures.inference.shapes.get(path)
    return Layer(
        name=step.row.name,
        op=step.row.op,
        sources=step.row.sources,
        shape=measures.sized.shapes.get(path),
        formulas=shape and _formulas(shape, measures),
        parameters=count_parameters(measures.inference, nodes),
        macs=count_macs(measures.sized, nodes),
        receptive_field=measures.receptive_field(path),
    )


def _formulas(shape: Shape, measures: Measures) -> tuple[str | None, ...]:
    axes = [*measures.axes, *[None] * shape.rank]
    return tuple(size_formula(size, axis) for size, axis in zip(shape.sizes, axes, strict=False))


def _output_rule(measures: Measures) -> Iterator[str | None]:
    for size, axis in zip(measures.inference.output.sizes, measures.axes, strict=False):
        always = axis and axis.affine(size, "runs")
        lossless = axis and axis.affine(size, "lossless")
        if rule := always or lossless:
            yield f"output = {affine_text(rule, 'input')}" + (
                "" if always else " at lossless sizes"
            )
        else:
            formula = size_formula(size, axis)
            yield formula and f"output = {formula} for input n"
