"""Where a run starts from: nothing, another model, or its own checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from unetspec.analysis.compiled import Compiled, compile_spec
from unetspec.console import Console
from unetspec.diagnostics import UnetspecError, listed
from unetspec.pipeline.arrays import Array
from unetspec.spec.files import override_text
from unetspec.spec.training import TrainSettings, settings_of
from unetspec.store import folder as store
from unetspec.store.record import Record
from unetspec.train.checkpoints import Checkpoint, read_checkpoint

FROM_THE_DATA = ("channels", "classes")


@dataclass(frozen=True)
class Start:
    compiled: Compiled
    flags: dict[str, str]
    record: Record | None = None
    weights: Mapping[str, Array] | None = None
    checkpoint: Checkpoint | None = None

    def settings(self) -> TrainSettings:
        return settings_of(self.compiled.graph, self.flags)


def choose_start(
    compiled: Compiled,
    flags: dict[str, str],
    folder: Path,
    resume: bool,
    overwrite: bool,
    init: store.StoredModel | Path | None,
    console: Console,
) -> Start:
    existing = store.existing_files(folder, compiled.source.data)
    if resume and store.CHECKPOINT in existing:
        return _resumed(compiled, flags, folder)
    if resume:
        if store.WEIGHTS in existing or store.SPEC in existing:
            raise UnetspecError(
                f"{folder} has no checkpoint to resume; --init starts from its weights"
            )
        console.note(f"{folder} has no checkpoint yet, so training starts from the beginning")
    elif existing and not overwrite:
        raise UnetspecError(
            f"{folder} already has {listed(existing)}; use --resume to go "
            "on, --overwrite to replace "
            "it, or another folder"
        )
    if init is None:
        return Start(compiled, flags)
    model = store.read_model(init) if isinstance(init, Path) else init
    if model.compiled.source.data == compiled.source.data:
        inherited = {
            k: text for k, text in model.compiled.overrides.items() if k not in FROM_THE_DATA
        }
        own = compiled.overrides.items() - model.compiled.overrides.items()
        compiled = compile_spec(compiled.source, inherited | dict(own))
    return Start(compiled, flags, model.record, model.weights)


def _resumed(compiled: Compiled, flags: dict[str, str], folder: Path) -> Start:
    stored = store.read_network(folder)
    if store.SPEC in store.existing_files(folder, compiled.source.data):
        raise UnetspecError(f"cannot resume with another spec; give {folder / store.SPEC}")
    record = store.read_record(folder, stored.checked())
    if differing := stored.differing_params(stored.with_params(compiled.overrides)):
        raise UnetspecError(
            f"cannot resume with another {listed(differing)}; use --init to start from this model"
        )
    earlier = dict(record.training.flags) if record.training else {}
    if record.training:
        earlier |= {
            "patch": override_text(record.training.patch),
            "batch": str(record.training.batch),
        }
    if flags.keys() & {"steps", "minutes"}:
        earlier = {key: text for key, text in earlier.items() if key not in ("steps", "minutes")}
    checkpoint = read_checkpoint(folder)
    return Start(stored, earlier | flags, record, checkpoint.weights, checkpoint)


def fitting_weights(
    start: Start, shapes: Mapping[str, tuple[int, ...]], console: Console
) -> dict[str, Array]:
    given = start.weights or {}
    weights = {key: array for key, array in given.items() if shapes.get(key) == array.shape}
    fresh = dict.fromkeys(key.rpartition(".")[0] for key in shapes if key not in weights)
    if given and (not weights or (fresh and start.checkpoint)):
        raise UnetspecError("the weights to start from do not fit this spec's rows and shapes")
    if given and not start.checkpoint:
        rest = f"; new are {listed(fresh, most=6)}" if fresh else ""
        console.note(
            f"starting from {len(weights)} of {len(shapes)} weights of the given model{rest}"
        )
    return weights
