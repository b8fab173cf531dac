import jsonschema
import pytest
import yaml

import unetspec
from tests.support import ROOT, spec

SCHEMA = unetspec.schema()


def errors(text):
    return list(jsonschema.Draft7Validator(SCHEMA).iter_errors(yaml.safe_load(text)))


def test_accepts_every_bundled_spec_and_the_starter():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for text in [unetspec.new(), *(path.read_text("utf-8") for path in (ROOT / "specs").iterdir())]:
        assert not errors(text)


@pytest.mark.parametrize(
    "text",
    [
        spec("op: conv, filtres: 3"),
        spec("op: relu, kernel: 3"),
        spec("op: conv, activation: {op: leaky_relu, alpha: 1}"),
        spec("op: conv, filters: [1]"),
        spec("name: a"),
        spec("op: relu", more="train: {epochs: 3}"),
    ],
)
def test_flags_mistakes(text):
    assert errors(text)


def test_every_argument_has_hover_text():
    for case in SCHEMA["definitions"]["row"]["allOf"]:
        arguments = [value for value in case["then"]["properties"].values() if value is not True]
        assert all(argument["description"] for argument in arguments)
    assert all(key["description"] for key in SCHEMA["properties"].values())
