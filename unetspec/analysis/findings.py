"""All that `check` finds out about a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unetspec.analysis.cost import Parameters
from unetspec.analysis.memory import Memory
from unetspec.analysis.tiling import Obstacle, Tiling
from unetspec.analysis.valid_sizes import AxisSizes
from unetspec.diagnostics import Diagnostic
from unetspec.ir.arguments import Dimensions


@dataclass(frozen=True)
class Layer:
    """A top-level row. What an error hides is None."""

    name: str
    op: str
    sources: tuple[str, ...]
    shape: Dimensions | None
    formulas: tuple[str | None, ...] | None
    parameters: Parameters | None
    macs: int | None
    receptive_field: list[int] | None

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "op": self.op,
            "from": list(self.sources),
            "shape": _listed(self.shape),
            "formula": _listed(self.formulas),
            "parameters": self.parameters and self.parameters.learned,
            "counts": self.parameters and self.parameters._asdict(),
            "macs": self.macs,
            "receptive_field": self.receptive_field,
        }


@dataclass(frozen=True)
class Findings:
    name: str
    diagnostics: Sequence[Diagnostic]
    description: str | None = None
    assumed: Sequence[str] = ()
    inputs: Mapping[str, Dimensions | None] = field(default_factory=dict)
    outputs: Mapping[str, Dimensions | None] = field(default_factory=dict)
    layers: Sequence[Layer] = ()
    parameters: Parameters | None = None
    macs: int | None = None
    receptive_field: list[int] | None = None
    sizes: Sequence[AxisSizes | None] = ()
    output_rule: Sequence[str | None] = ()
    memory: Memory | None = None
    tiling: Tiling | Obstacle | None = None

    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)

    def to_json(self) -> dict[str, object]:
        return {
            "ok": self.ok,
            "name": self.name,
            "inputs": {name: _listed(shape) for name, shape in self.inputs.items()},
            "outputs": {name: _listed(shape) for name, shape in self.outputs.items()},
            "layers": [layer.to_json() for layer in self.layers],
            "parameters": self.parameters and self.parameters._asdict(),
            "macs": self.macs,
            "receptive_field": self.receptive_field,
            "sizes": [axis and axis.to_json() for axis in self.sizes],
            "output_rule": list(self.output_rule),
            "memory": self.memory and self.memory._asdict(),
            "tiling": self.tiling and self.tiling.to_json(),
            "assumed": list(self.assumed),
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
        }


def _listed(values: Sequence[object] | None) -> list[object] | None:
    return None if values is None else list(values)
