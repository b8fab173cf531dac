"""A trained model: predicting with it and scoring it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from unetspec.api.arguments import PathLike, SizeLike, bytes_of, optional_path, size_of
from unetspec.diagnostics import UnetspecError, UsageError, counted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from unetspec.api.network import Network
    from unetspec.engines.base import Runner
    from unetspec.evaluate import Evaluation
    from unetspec.export import Export
    from unetspec.pipeline.arrays import Array
    from unetspec.predict.planner import Mode
    from unetspec.predict.predictor import Predictor
    from unetspec.store.folder import StoredModel
    from unetspec.verify import Verification

TILING_MODES = ("auto", "exact", "blend")


class PredictOptions(TypedDict, total=False):
    backend: str | None
    device: str
    precision: str
    output: str | None
    probabilities: bool
    memory: int | str | None
    tiling: str
    flips: bool


class PredictionError(UnetspecError):
    """Some files failed. The others are in `written`."""

    def __init__(self, problems: list[str], written: list[Path]) -> None:
        super().__init__(problems, written)
        self.problems, self.written = problems, written

    def __str__(self) -> str:
        if not self.written and len(self.problems) == 1:
            return self.problems[0]
        head = f"{counted(len(self.problems), 'file')} failed, and {len(self.written)} did not:"
        return "\n  ".join([head, *self.problems])


class Model:
    def __init__(self, stored: StoredModel, defaults: PredictOptions) -> None:
        self._stored, self._defaults = stored, defaults
        self._engines: dict[object, Runner] = {}
        self._predictors: dict[object, Predictor] = {}
        self.validation: Evaluation | None = None  # the held-out scores, straight after training

    @property
    def folder(self) -> Path:
        if self._stored.folder is None:
            raise UsageError("this model has no folder yet; call `save` first")
        return self._stored.folder

    @property
    def network(self) -> Network:
        """Its spec. Training that starts from these weights."""
        from unetspec.api.network import Network

        return Network(self._stored.compiled, self)

    @property
    def weights(self) -> Mapping[str, Array]:
        """By path, in PyTorch's layout."""
        return self._stored.weights

    def __repr__(self) -> str:
        return f"<Model {self._stored.folder or self.network.name}>"

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Writes its spec, its weights and its record as a MODEL folder."""
        from unetspec.store.folder import save_model

        if Path(folder).suffix in (".yaml", ".yml"):
            return self.network.save(folder, overwrite=overwrite)
        save_model(self._stored, Path(folder), overwrite)
        self._stored = replace(self._stored, folder=Path(folder))
        return self.folder

    def export(
        self, to: str, out: PathLike, *, optimize: bool = False, overwrite: bool = False
    ) -> Export:
        """Writes it for `torch`, `keras` or `onnx`, and compares what was written with it."""
        from unetspec.export import export

        return export(self._stored, to, Path(out), optimize, overwrite)

    def _predictor(self, given: PredictOptions) -> Predictor:
        from unetspec.engines.base import Placement
        from unetspec.predict.predictor import (
            Options,
            Predictor,
            open_network,
            output_named,
        )

        chosen = self._defaults | given
        if unknown := chosen.keys() - PredictOptions.__optional_keys__:
            raise UsageError(f"there is no option `{unknown.pop()}`")
        if chosen.get("tiling", "auto") not in TILING_MODES:
            raise UsageError("the tiling is auto, exact or blend")
        key = tuple(sorted(chosen.items()))
        if key not in self._predictors:
            measures = self._stored.compiled.measures()
            options = Options(
                output_named(measures, chosen.get("output")),
                chosen.get("probabilities", False),
                bytes_of(chosen.get("memory")),
                cast("Mode", chosen.get("tiling", "auto")),
                chosen.get("flips", False),
            )
            placement = Placement(chosen.get("device", "auto"), chosen.get("precision", "auto"))
            settings = (options.output or "", chosen.get("backend"), placement)
            if settings not in self._engines:
                self._engines[settings] = open_network(self._stored, *settings)
            engine, in_float32 = self._engines[settings], None
            if placement.precision == "auto" and engine.precision != "float32":
                exact = chosen | PredictOptions(precision="float32", backend=engine.backend)
                in_float32 = partial(self._predictor, exact)
            self._predictors[key] = Predictor(
                measures, self._stored.record, engine, options, in_float32
            )
        return self._predictors[key]

    def predict(self, image: ArrayLike, **options: Unpack[PredictOptions]) -> Array:
        """Label values of the image's size. Probabilities and colours have channels last."""
        import numpy as np

        from unetspec.data.axes import arrange
        from unetspec.data.stored import held
        from unetspec.predict.job import plan_job

        predictor, array = self._predictor(options), np.asarray(image)
        if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
            raise UsageError("`predict` takes an array of numbers; `predict_files` takes paths")
        view = arrange(
            [held(Path("the array"), array)], predictor.rank, channels=predictor.channels
        )
        channels, dtype, *_ = predictor.result_type()
        job = plan_job(
            predictor,
            view,
            held=array.nbytes + array.size // view.channels * channels * dtype.itemsize,
        )
        for remark in job.remarks():
            warnings.warn(remark.text, stacklevel=2)
        with predictor.memory_scope(is_long=job.plan.count > 1):
            result = view.to_stored(view.everything, job.whole(job.for_file))[1]
        return result[..., 0] if channels == 1 and dtype.kind != "f" else result

    def predict_files(
        self,
        input: PathLike,
        out: PathLike,
        *,
        overwrite: bool = False,
        scheduler: str | None = None,
        quiet: bool = False,
        **options: Unpack[PredictOptions],
    ) -> list[Path]:
        """A file or a folder. If any file fails, raises PredictionError after doing the rest."""
        from unetspec.console import Console
        from unetspec.predict.stream import predict_files
        from unetspec.predict.targets import find_pairs

        predictor, console = self._predictor(options), Console(quiet)
        pairs = find_pairs(predictor, Path(input), Path(out), overwrite)
        if scheduler is None:
            outputs = predict_files(self._stored, predictor, pairs, console)
        else:
            from unetspec.predict.cluster import predict_on_cluster

            device = (self._defaults | options).get("device", "auto")
            outputs = predict_on_cluster(
                scheduler, self.folder, self._stored, predictor, device, pairs, console
            )
        written = [
            pair.target for pair, output in zip(pairs, outputs, strict=True) if not output.error
        ]
        if problems := [output.error for output in outputs if output.error]:
            raise PredictionError(problems, written)
        return written

    def plan(self, input: PathLike, out: PathLike, **options: Unpack[PredictOptions]) -> list[str]:
        """What `predict_files` would do with each file, with its time and memory."""
        from unetspec.predict.estimate import describe_plans
        from unetspec.predict.targets import find_pairs

        predictor = self._predictor(options)
        return list(describe_plans(predictor, find_pairs(predictor, Path(input), Path(out), True)))

    def evaluate(
        self,
        data: PathLike | None = None,
        *,
        images: PathLike | None = None,
        labels: PathLike | None = None,
        quiet: bool = False,
        **options: Unpack[PredictOptions],
    ) -> Evaluation:
        from unetspec.console import Console
        from unetspec.data.layouts import DataSource
        from unetspec.evaluate import evaluate

        source = DataSource(*map(optional_path, (data, images, labels)))
        return evaluate(
            self._predictor({**options, "probabilities": False}), source, Console(quiet)
        )

    def verify(self, input: SizeLike | None = None, *, seed: int = 0) -> Verification:
        """Compares the backends on this model's weights."""
        from unetspec.verify import verify

        compiled = self._stored.compiled
        return verify(
            compiled, size_of(compiled.graph, input, "the input size"), self.weights, seed
        )

    def build(self, backend: str = "torch") -> Any:
        """The generated model with these weights, on the CPU. It does no preprocessing."""
        from unetspec.backends import checked_backend
        from unetspec.engines import open_engine
        from unetspec.engines.base import REFERENCE

        engine = open_engine(self._stored.compiled.measures(), checked_backend(backend), REFERENCE)
        engine.set_weights(self.weights)
        return engine.model


def load_model(folder: PathLike, **defaults: Unpack[PredictOptions]) -> Model:
    """Opens a MODEL folder. The options are the defaults of its methods."""
    from unetspec.store.folder import read_model

    return Model(read_model(Path(folder)), defaults)
