"""A spec: checking it, generating code from it and training it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unetspec.analysis.check import findings
from unetspec.analysis.compiled import Compiled, compile_spec
from unetspec.analysis.valid_sizes import input_for_output
from unetspec.api.arguments import PathLike, SizeLike, optional_path, size_of
from unetspec.api.model import Model, load_model
from unetspec.atomic import write_atomically
from unetspec.diagnostics import (
    Diagnostic,
    Source,
    SpecError,
    UnetspecError,
    UsageError,
    did_you_mean,
    render,
)
from unetspec.reports.check import Report
from unetspec.spec.files import bundled_specs, override_text, read_spec
from unetspec.spec.training import TrainSettings
from unetspec.spec.yaml_tree import decode

if TYPE_CHECKING:
    from unetspec.analysis.measures import Measures
    from unetspec.reports.diff import Diff
    from unetspec.verify import Verification

TRAIN_FLAGS = {key: field for key, field in TrainSettings.model_fields.items() if key != "outputs"}


class Network:
    def __init__(self, compiled: Compiled, model: Model | Path | None = None) -> None:
        self._compiled, self._model = compiled, model  # whose weights training starts from

    @property
    def name(self) -> str:
        return self._compiled.graph.program.name

    @property
    def text(self) -> str:
        return self._compiled.source.text

    @property
    def assumed(self) -> tuple[str, ...]:
        return self._compiled.graph.program.assumed

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Writes the spec's text, into a folder as its spec.yaml."""
        path = Path(path) / "spec.yaml" if Path(path).is_dir() else Path(path)
        if path.is_file() and not overwrite and path.read_bytes() != self._compiled.source.data:
            raise UnetspecError(f"{path} exists already; use --overwrite, or another name")
        write_atomically(path, self._compiled.source.data)
        return path

    def __repr__(self) -> str:
        return f"<Network {self.name}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Its figure; or, if it cannot be drawn, the report that says why."""
        from unetspec.reports.figure.render import draw

        try:
            return {"image/svg+xml": draw(self._compiled.checked(), "svg").decode()}
        except UnetspecError:
            return {"text/html": self.check()._repr_html_()}

    def _checked(self, input: SizeLike | None) -> Measures:
        return self._compiled.checked(size_of(self._compiled.graph, input, "the input size"))

    def table(self, format: str = "markdown", input: SizeLike | None = None) -> str:
        """The layer table as `markdown`, `csv` or `latex`."""
        from unetspec.reports.table import layer_table

        return layer_table(self._checked(input), format)

    def draw(self, path: PathLike, input: SizeLike | None = None) -> Path:
        """Writes its figure as SVG, PDF or PNG, by the path's suffix."""
        from unetspec.reports.figure.render import draw

        write_atomically(Path(path), draw(self._checked(input), Path(path).suffix[1:].lower()))
        return Path(path)

    def diff(self, other: Network, input: SizeLike | None = None) -> Diff:
        from unetspec.reports.diff import diff

        return diff(
            self._checked(input), other._checked(input), (self.check(input), other.check(input))
        )

    def check(
        self, input: SizeLike | None = None, *, output: SizeLike | None = None, batch: int = 1
    ) -> Report:
        """At the nominal size, at `input`, or at the smallest input that covers `output`."""
        compiled = self._compiled
        if input is not None and output is not None:
            raise UsageError("give the input's size or the output's, not both")
        if batch < 1:
            raise UsageError("the batch is at least 1")
        readable = all(one.shape for one in compiled.graph.inputs.values())
        measures = compiled.measures(
            size_of(compiled.graph, input, "the input size") if readable else None
        )
        if measures.inference.complete and (
            wanted := size_of(compiled.graph, output, "the output size")
        ):
            measures = compiled.measures(input_for_output(measures.axes, wanted))
        return Report(**vars(findings(measures, compiled.diagnose(measures), batch)))

    def warnings(self) -> list[Diagnostic]:
        found = self._compiled.diagnose(self._compiled.measures())
        return [diagnostic for diagnostic in found if diagnostic.severity == "warning"]

    def generate(self, backend: str = "torch") -> str:
        """Standalone source with `build_model()`."""
        from unetspec.backends import checked_backend, generate

        return generate(self._compiled.checked(), checked_backend(backend)).source

    def build(self, backend: str = "torch") -> Any:
        """What the generated source's `build_model()` returns."""
        from unetspec.backends import checked_backend
        from unetspec.engines import engine_class
        from unetspec.engines.base import run_source

        source = self.generate(backend)
        engine_class(checked_backend(backend))
        return run_source(source).build_model()

    def verify(self, input: SizeLike | None = None, *, seed: int = 0) -> Verification:
        """Compares the backends on the same random weights."""
        from unetspec.verify import verify

        return verify(
            self._compiled, size_of(self._compiled.graph, input, "the input size"), None, seed
        )

    def train(
        self,
        data: PathLike | None = None,
        out: PathLike = "model",
        *,
        images: PathLike | None = None,
        labels: PathLike | None = None,
        backend: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        resume: bool = False,
        overwrite: bool = False,
        init: Model | PathLike | None = None,
        tensorboard: bool = False,
        quiet: bool = False,
        **settings: object,
    ) -> Model:
        """Trains into the folder `out`. `settings` are those of a spec's `train` section."""
        from unetspec.console import Console
        from unetspec.data.layouts import DataSource
        from unetspec.engines import choose_backend
        from unetspec.engines.base import Placement
        from unetspec.train.job import Run, train
        from unetspec.train.start import choose_start

        console = Console(quiet or os.environ.get("RANK", "0") != "0")
        flags, placement = train_flags(settings), Placement(device, precision)
        source = DataSource(*map(optional_path, (data, images, labels)))
        compiled = self._compiled
        compiled.checked()
        if warnings := self.warnings():
            console.note(render(warnings))
        first = self._model if init is None else init
        earlier = first._stored if isinstance(first, Model) else optional_path(first)
        start = choose_start(compiled, flags, Path(out), resume, overwrite, earlier, console)
        trained_on = start.checkpoint and start.record and start.record.training
        chosen = choose_backend(backend, trained_on.backend if trained_on else None)
        validation = train(Run(start, source, Path(out), chosen, placement, tensorboard, console))
        model = load_model(out)
        model.validation = validation
        return model


def train_flags(settings: Mapping[str, object]) -> dict[str, str]:
    for key in settings.keys() - TRAIN_FLAGS.keys():
        raise UsageError(
            f"there is no training setting `{key}`; "
            f"{did_you_mean(key, TRAIN_FLAGS) or 'see docs/training.md'}"
        )
    flags = {key: override_text(value) for key, value in settings.items() if value is not None}
    # In YAML, `#` would start a comment, and a list needs its brackets.
    if re.fullmatch("#[0-9a-fA-F]{6}", flags.get("ignore", "")):
        flags["ignore"] = str(list(bytes.fromhex(flags["ignore"][1:])))
    return {
        key: f"[{text}]"
        if key in ("ignore", "patch") and re.fullmatch(r"\d+(, ?\d+)+", text)
        else text
        for key, text in flags.items()
    }


def _network(source: Source, params: Mapping[str, object]) -> Network:
    return Network(
        compile_spec(source, {name: override_text(value) for name, value in params.items()})
    )


def _opened(spec: PathLike, params: Mapping[str, object]) -> Network:
    if not (Path(spec) / "model.json").is_file():
        return _network(read_spec(spec), params)
    from unetspec.store.folder import read_network

    stored = read_network(Path(spec))
    return Network(_network(stored.source, {**stored.overrides, **params})._compiled, Path(spec))


def _valid(network: Network) -> Network:
    if network._compiled.diagnostics:
        raise SpecError(d for d in network.check().diagnostics if d.severity == "error")
    return network


def load(spec: PathLike, /, **params: object) -> Network:
    """A spec by path or bundled name, or a model's. Raises SpecError if it cannot be read.

    Faults in shapes and claims are for `check` to report; the other methods raise them.
    """
    return _valid(_opened(spec, params))


def loads(text: str, /, **params: object) -> Network:
    """As `load`, from the spec's text."""
    return _valid(_network(decode(text.encode(errors="replace"), "<spec>"), params))


def check(
    spec: PathLike,
    input: SizeLike | None = None,
    *,
    output: SizeLike | None = None,
    batch: int = 1,
    params: Mapping[str, object] | None = None,
) -> Report:
    """Reports on a spec however faulty its text is."""
    try:
        network = _opened(spec, params or {})
    except SpecError as error:
        return Report(os.fspath(spec), error.diagnostics)
    return network.check(input, output=output, batch=batch)


def list_specs() -> list[str]:
    return list(bundled_specs())


def schema() -> dict[str, Any]:
    """The JSON Schema of a spec."""
    from unetspec.spec.json_schema import json_schema

    return json_schema()
