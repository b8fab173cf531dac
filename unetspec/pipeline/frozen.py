"""The base of every value that `model.json` holds."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("its first number must be the smaller")
    return ends


Interval = Annotated[tuple[float, float], AfterValidator(_rising)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
