"""The kinds of value that arguments take, as pydantic types over evaluated values."""

from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, Literal, get_args

from pydantic import PlainValidator, WithJsonSchema

from unetspec.diagnostics import did_you_mean, listed
from unetspec.ir import limits

PerAxis = int | tuple[int, ...]
Sides = int | tuple[int | tuple[int, int], ...]
Dimensions = tuple[int | None, ...]

FLAG_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
VALUE_WORDS = {"true", "false", "null", "none", "any", "prev", "same", "valid", "min", "max"}


class BadValue(ValueError):
    """A value is not of the kind that its key takes."""

    def __init__(
        self, wanted: str, got: object, help: str | None = None, takes_param: bool = False
    ) -> None:
        super().__init__(f"must be {wanted}, not {shown(got)}")
        self.got = got
        self.help = help
        self.takes_param = takes_param  # so a word in its place is most likely a misspelt param


def shown(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(shown, value[:6]))}{', …' if len(value) > 6 else ''}]"
    if isinstance(value, str):
        return f"`{value[:40]}`"
    if isinstance(value, int | Fraction):
        return str(value) if value.denominator == 1 else f"{float(value):g}"
    return "empty" if value is None else "a mapping"


def on_axis(value: PerAxis, axis: int) -> int:
    return value if isinstance(value, int) else value[axis]


def sides_on_axis(value: Sides, axis: int) -> tuple[int, int]:
    sides = value if isinstance(value, int) else value[axis]
    return (sides, sides) if isinstance(sides, int) else sides


def whole(value: object, least: int = 1, most: int = limits.ARGUMENT) -> int:
    if isinstance(value, tuple):
        raise BadValue("one number", value, "`x` and `×` separate axes; multiply with `*`")
    if not isinstance(value, int) or isinstance(value, bool):
        hint = "`//` divides and rounds down" if isinstance(value, Fraction) else None
        raise BadValue("a whole number", value, hint, takes_param=True)
    if not least <= value <= most:
        raise BadValue(f"at least {least}" if value < least else f"at most {most:,}", value)
    return value


def per_axis(value: object, least: int = 1) -> PerAxis:
    if not isinstance(value, tuple):
        return whole(value, least)
    return tuple(whole(item, least) for item in value)


def sides(value: object) -> Sides:
    if not isinstance(value, tuple):
        return whole(value, 0)
    return tuple(_pair(item) if isinstance(item, tuple) else whole(item, 0) for item in value)


def _pair(value: tuple[object, ...]) -> tuple[int, int]:
    if len(value) != 2:
        raise BadValue("[before, after] on each axis", value)
    return whole(value[0], 0), whole(value[1], 0)


def _padding(value: object) -> object:
    if isinstance(value, str):
        return word(value, ("valid", "same"), "`valid`, `same` or numbers")
    return sides(value)


def word(value: object, choices: tuple[str, ...], wanted: str | None = None) -> str:
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    hint = did_you_mean(value, choices) if isinstance(value, str) else None
    raise BadValue(wanted or listed((f"`{choice}`" for choice in choices), "or"), value, hint)


def _flag(value: object) -> bool:
    return FLAG_WORDS[word(value, tuple(FLAG_WORDS), "`true` or `false`")]


def dimensions(value: object) -> Dimensions:
    """A channels-last shape, in which `any` is an unknown size."""
    items = value if isinstance(value, tuple) else (value,)
    if not 1 <= len(items) <= 4:
        raise BadValue("up to three sizes and then the channels", value)
    unknown = [item is None or str(item).lower() == "any" for item in items]
    if unknown[-1]:
        raise BadValue("a shape that ends in a number of channels", value)
    return tuple(None if blank else whole(item) for item, blank in zip(items, unknown, strict=True))


def _fixed_dimensions(value: object) -> Dimensions:
    shape = dimensions(value)
    if None in shape:
        raise BadValue("a shape with every size given", value)
    return shape


def _real(accepts: Callable[[float], bool], wanted: str) -> PlainValidator:
    def validate(value: object) -> float:
        if not isinstance(value, int | float | Fraction) or not accepts(float(value)):
            raise BadValue(wanted, value, takes_param=True)
        return float(value)

    return PlainValidator(validate)


def one_of(literal: Any, reserve: bool = True) -> PlainValidator:
    """Validates a Literal of words, in any case. No param may be named after a reserved word."""
    choices = get_args(literal)
    VALUE_WORDS.update(choices if reserve else ())
    return PlainValidator(lambda value: word(value, choices), json_schema_input_type=literal)


_INTEGER = {"type": "integer"}
_NUMBER = WithJsonSchema({"type": "number"})
_AXES = WithJsonSchema({"type": ["integer", "array"], "maxItems": 3})

Count = Annotated[int, PlainValidator(lambda v: whole(v)), WithJsonSchema(_INTEGER)]
Index = Annotated[int, PlainValidator(lambda v: whole(v, 0)), WithJsonSchema(_INTEGER)]
Flag = Annotated[bool, PlainValidator(_flag), WithJsonSchema({"type": "boolean"})]
Real = Annotated[float, _real(lambda _: True, "a number"), _NUMBER]
Positive = Annotated[float, _real(lambda v: v > 0, "a number above 0"), _NUMBER]
NotNegative = Annotated[float, _real(lambda v: v >= 0, "a number from 0 up"), _NUMBER]
Rate = Annotated[float, _real(lambda v: 0 <= v < 1, "a number from 0 to below 1"), _NUMBER]
Share = Annotated[float, _real(lambda v: 0 <= v <= 1, "a number from 0 to 1"), _NUMBER]
Counts = Annotated[PerAxis, PlainValidator(lambda v: per_axis(v)), _AXES]
Offsets = Annotated[PerAxis, PlainValidator(lambda v: per_axis(v, 0)), _AXES]
Amounts = Annotated[Sides, PlainValidator(sides), _AXES]
Padding = Annotated[
    Literal["valid", "same"] | Sides,
    PlainValidator(_padding),
    WithJsonSchema({"anyOf": [{"enum": ["valid", "same"]}, _AXES.json_schema]}),
]
FixedShape = Annotated[
    tuple[int, ...],
    PlainValidator(_fixed_dimensions),
    WithJsonSchema({"type": ["integer", "array"], "maxItems": 4}),
]
