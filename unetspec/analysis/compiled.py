"""A spec that has been read, under its param overrides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from unetspec.analysis.check import diagnose
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import nominal_sizes
from unetspec.diagnostics import Diagnostic, Source, SpecError
from unetspec.ir.elaborate import elaborate, spec_params
from unetspec.ir.graph import Graph
from unetspec.ir.values import Value
from unetspec.spec.files import read_overrides
from unetspec.spec.loader import load_program


@dataclass(frozen=True)
class Compiled:
    source: Source
    overrides: Mapping[str, str]
    graph: Graph
    diagnostics: tuple[Diagnostic, ...]  # from reading it; `diagnose` has them all
    changed: tuple[str, ...]  # the params whose values differ from the spec's own

    def measures(self, sizes: tuple[int, ...] | None = None) -> Measures:
        return Measures(self.graph, nominal_sizes(self.graph) if sizes is None else sizes)

    def diagnose(self, measures: Measures) -> tuple[Diagnostic, ...]:
        return diagnose(measures, self.diagnostics, self.changed)

    def checked(self, sizes: tuple[int, ...] | None = None) -> Measures:
        """Raises SpecError if the spec has errors."""
        measures = self.measures(sizes)
        if errors := [d for d in self.diagnose(measures) if d.severity == "error"]:
            raise SpecError(errors)
        return measures

    def with_params(self, params: Mapping[str, str]) -> "Compiled":
        return compile_spec(self.source, {**self.overrides, **params})

    def differing_params(self, other: "Compiled") -> tuple[str, ...]:
        return _differing(self.graph.params, self.graph.params, other.graph.params)


def compile_spec(source: Source, overrides: Mapping[str, str]) -> Compiled:
    """Raises SpecError only if there is no network to speak of."""
    program, diagnostics = load_program(source)
    graph, more = elaborate(program, read_overrides(program, overrides))
    defaults = spec_params(program) if overrides else {}
    changed = _differing(overrides, graph.params, defaults)
    return Compiled(source, overrides, graph, (*diagnostics, *more), changed)


def _differing(
    names: Iterable[str], a: Mapping[str, Value], b: Mapping[str, Value]
) -> tuple[str, ...]:
    return tuple(name for name in names if _plain(a.get(name)) != _plain(b.get(name)))


def _plain(value: Value | None) -> object:
    if value and isinstance(value.data, dict):
        return {key: _plain(item) for key, item in value.data.items()}
    return value and value.data
