"""The keys of a spec, a block and a row, as pydantic models over written values."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from unetspec.diagnostics import Diagnostic, Span
from unetspec.ir.build_ops import meant_by, unknown_key
from unetspec.ir.written import Items, Scalar, Table, Written, is_null


def _text(written: Written) -> Scalar:
    if not isinstance(written, Scalar):
        hint = "; quote text that holds a colon" if isinstance(written, Table) else ""
        raise ValueError(f"must be one piece of text{hint}")
    return written


def _texts(written: Written) -> tuple[Scalar, ...]:
    items = written.items if isinstance(written, Items) else (written,)
    return tuple(map(_text, items))


def _sentences(written: Written) -> tuple[str, ...]:
    """A sentence with a colon is a mapping to YAML, and is put back together."""
    sentences = []
    for item in written.items if isinstance(written, Items) else (written,):
        if isinstance(item, Table):
            sentences += [f"{key}: {_text(rest).text or ''}" for key, rest in item.values.items()]
        else:
            sentences.append(_text(item).text or "")
    return tuple(filter(None, sentences))


def _table(written: Written) -> Table:
    if not isinstance(written, Table):
        raise ValueError("must be a mapping, such as `{name: value}`")
    return written


def _rows(written: Written) -> tuple[Written, ...]:
    if not isinstance(written, Items) or not written.items:
        raise ValueError("must be a list of at least one row, each starting with `- `")
    return written.items


Text = Annotated[Scalar | None, PlainValidator(_text)]
Texts = Annotated[tuple[Scalar, ...] | None, PlainValidator(_texts)]
Sentences = Annotated[tuple[str, ...], PlainValidator(_sentences)]
Keyed = Annotated[Table | None, PlainValidator(_table)]
Rows = Annotated[tuple[Written, ...], PlainValidator(_rows)]
Anything = Annotated[Written | None, PlainValidator(lambda written: written)]


class Section(BaseModel):
    """Every field has a default, so that the sound parts of a faulty section can still be read."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)

    owner: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    open_ended: ClassVar[bool] = False


class SpecSection(Section):
    owner = "a spec"
    required = ("name", "inputs", "layers")

    name: Text = Field(None, description="The network's name.")
    description: Text = Field(None, description="Free text.")
    source: Text = Field(None, description="Where the network comes from.")
    inputs: Keyed = Field(
        None, description="Each input's nominal shape, channels last. `any` is an unknown size."
    )
    params: Keyed = Field(None, description="Named values, which `--set` changes.")
    defaults: Keyed = Field(None, description="For each op, the values that its rows start from.")
    blocks: Keyed = Field(None, description="Reusable groups of rows, called like an op.")
    layers: Rows = Field((), description="The rows of the layer table.")
    outputs: Texts = Field(None, description="Row names; the last row by default.")
    expect: Keyed = Field(None, description="What the source claims of the whole network.")
    assumed: Sentences = Field((), description="What the source leaves out and the spec decides.")
    train: Keyed = Field(None, description="Training settings.")


class BlockSection(Section):
    owner = "a block"
    required = ("layers",)

    description: Text = Field(None, description="Free text, which becomes the docstring.")
    inputs: Texts = Field(None, description="The names of its inputs; [x] by default.")
    params: Keyed = Field(None, description="Its params and their defaults; null means required.")
    layers: Rows = Field((), description="Its rows. The last one is the result.")


class RowSection(Section):
    owner = "a row"
    required = ("op",)
    open_ended = True

    op: Text = Field(None, description="An op or a block.")
    name: Text = Field(None, description="An identifier, unique in its block.")
    sources: Texts = Field(
        None, alias="from", description="The rows or inputs that it reads; `prev` by default."
    )
    repeat: Anything = Field(None, description="Apply it n times, each with its own weights.")
    expect: Anything = Field(None, description="The source's claim about this row.")
    erratum: Text = Field(None, description="Why the source's claim is false.")


S = TypeVar("S", bound=Section)


def keys_of(section: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def read_section(section: type[S], table: Table, diagnostics: list[Diagnostic]) -> S:
    """Reports the faulty keys and reads the others. A key with no value counts as absent."""
    values: dict[str, Any] = {k: w for k, w in table.values.items() if not is_null(w)}
    if not section.open_ended or not values.keys() >= set(section.required):
        diagnostics += _key_errors(section, table, values)
    try:
        return section.model_validate(values)
    except ValidationError as error:
        for detail in error.errors():
            key = str(detail["loc"][0])
            written = values.pop(key)
            if not (isinstance(written, Table) and written.damaged):
                message = f"`{key}` {detail['ctx']['error']}"
                diagnostics.append(Diagnostic("bad-value", message, written.span))
    return section.model_validate(values)


def _key_errors(section: type[Section], table: Table, given: Mapping[str, Any]) -> list[Diagnostic]:
    known = keys_of(section)
    missing = [key for key in section.required if key not in given]
    strangers: dict[str, Span] = {k: span for k, span in table.keys.items() if k not in known}
    if section.open_ended:
        strangers = {key: span for key, span in strangers.items() if meant_by(key, missing)}
    errors = [unknown_key(key, section.owner, known, span) for key, span in strangers.items()]
    misspelt = [error.meant for error in errors]
    return errors + [
        Diagnostic("missing-key", f"{section.owner} needs `{key}`", table.span)
        for key in missing
        if not table.damaged and key not in misspelt
    ]
