"""The one value that says how a model's images go in and how its outputs come out."""

from collections.abc import Iterable

from pydantic import Field

from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UnetspecError
from unetspec.passes import strip_heads
from unetspec.pipeline.frozen import Frozen
from unetspec.pipeline.geometry import Geometry
from unetspec.pipeline.intensity import Intensity
from unetspec.pipeline.tasks import AnyTask, Task


class Pipeline(Frozen):
    """Stored in `model.json`. Training, prediction, scoring, import and export all call it."""

    geometry: Geometry = Geometry()
    intensity: Intensity = Intensity()
    # By output. One that was not trained has none.
    tasks: dict[str, AnyTask] = Field(default_factory=dict)

    def task(self, output: str) -> Task:
        if output not in self.tasks:
            raise UnetspecError(f"the output `{output}` was not trained, as its target is `none`")
        return self.tasks[output]

    def network(self, measures: Measures, outputs: Iterable[str]) -> Measures:
        """The part of the network that gives these outputs, in the form that their tasks read."""
        tasks = {name: self.task(name) for name in outputs}
        kept = [name for name, task in tasks.items() if not task.takes_logits()]
        graph = strip_heads(measures.graph, keep=kept)
        graph = graph.flat({name: graph.outputs[name] for name in tasks})
        return Measures(graph, measures.sized.sizes)


def require_image_to_image(measures: Measures, output: str) -> None:
    graph = measures.graph
    if len(graph.inputs) > 1:
        raise UnetspecError(
            f"{graph.program.name} has several inputs; only networks with one "
            "are trained and run on images"
        )
    rank = measures.inference.shapes[graph.outputs[output]].rank
    if not rank or rank != len(measures.sized.sizes):
        raise UnetspecError(
            f"the output `{output}` does not have the input's spatial axes; only networks "
            "that map an image to an image are trained and run on images"
        )
