"""`model.json`: all that a model needs besides its spec and its weights."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, PositiveInt

from unetspec.spec.training import Normalisation, Target

FORMAT_VERSION = 1
MOST_CLASSES = 255

LabelKind = Literal["grey", "palette", "colour"]
Byte = Annotated[int, Field(ge=0, le=255)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Labels(Frozen):
    """Class i is `values[i]`, as the label files have it. A colour is 0xRRGGBB."""

    values: tuple[int, ...] = Field(min_length=2, max_length=MOST_CLASSES)
    kind: LabelKind = "grey"
    palette: tuple[tuple[Byte, Byte, Byte], ...] | None = Field(default=None, max_length=256)
    ignore: int | None = None
    guessed: bool = False  # an imported network's classes, simply counted from 0

    def name(self, value: int) -> str:
        return f"#{value:06x}" if self.kind == "colour" else str(value)


class Preprocessing(Frozen):
    normalise: Normalisation = "none"
    whole_stacks: bool = False  # whether `image` takes a stack of slices as one, as training did
    mean: tuple[float, ...] | None = None  # per channel, for `dataset`
    deviation: tuple[PositiveFloat, ...] | None = None
    orientation: str | None = Field(
        default=None, pattern="^[RLAPSI]{3}$"
    )  # of the training volumes
    spacing: tuple[float, ...] | None = None  # their median voxel size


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
    params: dict[str, JsonValue] = {}
    labels: Labels | None = None
    targets: dict[str, Target] = {}
    preprocessing: Preprocessing = Preprocessing()
    split: Split = Split()
    training: Training | None = None
    versions: dict[str, str] = {}
