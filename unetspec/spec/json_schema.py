"""The JSON Schema that editors use for completion and hover text, derived from the models."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from unetspec.ir.ops import FUSED_FAMILIES, OPS, Op
from unetspec.spec.rows import NETWORK_CLAIMS, ROW_CLAIMS
from unetspec.spec.schema import BlockSection, RowSection, SpecSection
from unetspec.spec.training import OutputSettings, TrainSettings

Schema = dict[str, Any]

# Editors type YAML's scalars themselves, so text may reach them as any of these.
TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
NAMES: Schema = {"anyOf": [TEXT, {"type": "array", "items": TEXT}]}
SHAPE: Schema = {"type": ["array", "integer", "string"]}
EXPRESSION: Schema = {"type": "string", "description": "A param, or arithmetic on params."}
ROWS: Schema = {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/row"}}


def json_schema() -> Schema:
    arguments = {kind: _arguments(op) for kind, op in OPS.items()}
    defaults = {kind: _closed(arguments[kind], description=OPS[kind].__doc__) for kind in OPS}
    outputs = {"type": "object", "additionalProperties": _closed(_values(OutputSettings))}
    train = _values(TrainSettings)
    train["outputs"] = outputs | {"description": train["outputs"]["description"]}
    block = _described(
        BlockSection, description=TEXT, inputs=NAMES, params={"type": "object"}, layers=ROWS
    )
    spec = _described(
        SpecSection,
        name=TEXT,
        description=TEXT,
        source=TEXT,
        inputs={"type": "object", "minProperties": 1, "additionalProperties": SHAPE},
        params={"type": ["object", "null"]},
        defaults={"type": ["object", "null"], "properties": defaults},
        blocks={"additionalProperties": _closed(block, required=list(BlockSection.required))},
        layers=ROWS,
        outputs=NAMES,
        expect=_closed({**dict.fromkeys(NETWORK_CLAIMS, SHAPE), "erratum": TEXT}),
        assumed={"type": ["array", "string", "null"]},
        train=_closed(train),
    )
    definitions = {"row": _row(arguments)}
    definitions |= {key: _nested(family, arguments) for key, family in FUSED_FAMILIES.items()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "unetspec network",
        **_closed(spec, required=list(SpecSection.required)),
        "definitions": definitions,
    }


def _closed(properties: Schema, **more: object) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _described(model: type[BaseModel], **types: Schema) -> Schema:
    return {
        field.alias or name: {**types[name], "description": field.description}
        for name, field in model.model_fields.items()
    }


def _values(model: type[BaseModel]) -> Schema:
    """Any value may also be text that names a param."""
    values = {}
    for key, schema in model.model_json_schema()["properties"].items():
        notes = {note: schema.pop(note) for note in ("description", "default") if note in schema}
        schema.pop("title", None)
        values[key] = {"anyOf": [schema, EXPRESSION], **notes}
    return values


def _arguments(op: type[Op]) -> Schema:
    values = _values(op)
    for key in FUSED_FAMILIES:
        note = f"The {key} that follows: `none`, an op's name, or a nested row."
        values[key] = {"allOf": [{"$ref": f"#/definitions/{key}"}], "description": note}
    return {key: values[key] for key in op.keys()}  # noqa: SIM118


def _kinds(ops: Mapping[str, type[Op]]) -> list[Schema]:
    return [{"const": kind, "description": op.__doc__} for kind, op in ops.items()]


def _by_op(ops: Mapping[str, type[Op]], arguments: Schema, shared: Schema) -> list[Schema]:
    return [
        {
            "if": {"properties": {"op": {"const": kind}}, "required": ["op"]},
            "then": _closed(dict.fromkeys(shared, True) | arguments[kind]),
        }
        for kind in ops
    ]


def _row(arguments: Schema) -> Schema:
    shared = _described(
        RowSection,
        op={"anyOf": [*_kinds(OPS), {"type": "string", "description": "A block."}]},
        name=TEXT,
        sources=NAMES,
        repeat={"type": ["integer", "string"]},
        expect={"anyOf": [SHAPE, _closed(dict.fromkeys(ROW_CLAIMS, SHAPE))]},
        erratum=TEXT,
    )
    cases = _by_op(OPS, arguments, shared)
    return {"type": "object", "required": ["op"], "properties": shared, "allOf": cases}


def _nested(family: Mapping[str, type[Op]], arguments: Schema) -> Schema:
    shared = {"op": {"anyOf": [*_kinds(family), EXPRESSION]}}
    cases = _by_op(family, arguments, shared)
    row = {"type": "object", "required": ["op"], "properties": shared, "allOf": cases}
    return {"anyOf": [{"enum": ["none", None]}, *_kinds(family), EXPRESSION, row]}
