"""`model.json`: all that a model needs besides its spec and its weights."""

from typing import Annotated

from pydantic import Field, JsonValue, PositiveInt

from unetspec.pipeline.frozen import Frozen
from unetspec.pipeline.pipeline import Pipeline

FORMAT_VERSION = 2


class Split(Frozen):
    train: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()


class Training(Frozen):
    backend: str
    patch: tuple[PositiveInt, ...]
    batch: PositiveInt
    flips: tuple[Annotated[int, Field(ge=0, le=2)], ...]  # the axes that patches were mirrored on
    flags: dict[str, str]  # what was set over the spec's `train` section


class Record(Frozen):
    format_version: int = FORMAT_VERSION
    params: dict[str, JsonValue] = Field(default_factory=dict)
    pipeline: Pipeline = Pipeline()
    split: Split = Split()
    training: Training | None = None  # None for an imported model
    versions: dict[str, str] = Field(default_factory=dict)
