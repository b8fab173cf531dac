"""The `train` section. Each of its settings is also a flag."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from unetspec.diagnostics import Diagnostic, SpecError, UsageError, did_you_mean, listed
from unetspec.ir import limits
from unetspec.ir.arguments import (
    BadValue,
    Count,
    Counts,
    Flag,
    Index,
    NotNegative,
    Positive,
    Rate,
    Share,
    one_of,
    whole,
)
from unetspec.ir.build_ops import evaluate_all, validate
from unetspec.ir.elaborate import spec_scope
from unetspec.ir.graph import Graph
from unetspec.ir.values import Ledger, Reported, Scope
from unetspec.ir.written import Table, Written
from unetspec.spec.files import read_value

Target = Literal["labels", "image", "none"]
Loss = Literal["dice_ce", "cross_entropy", "focal", "l1", "l2"]
Normalisation = Literal["image", "dataset", "none"]
IMAGE_LOSSES = ("l1", "l2")


def _ignored(value: object) -> int | Literal["none"]:
    if isinstance(value, str):
        if value.lower() != "none":
            hint = did_you_mean(value, ["none"])
            raise BadValue("a label value, [r, g, b] or `none`", value, hint, takes_param=True)
        return "none"
    if isinstance(value, tuple) and len(value) == 3:
        return int.from_bytes(bytes(whole(part, 0, 255) for part in value))
    return whole(value, -limits.ARGUMENT)


Ignored = Annotated[
    int | Literal["none"], PlainValidator(_ignored), WithJsonSchema({"type": ["integer", "array"]})
]


class OutputSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    target: Annotated[Target, one_of(Target, reserve=False)] = Field(
        "labels", description="What the output learns: the labels, the input image, or nothing."
    )
    loss: Annotated[Loss, one_of(Loss, reserve=False)] | None = Field(
        None, description="`dice_ce` for labels and `l2` for an image, by default."
    )
    weight: NotNegative = Field(1.0, description="Its share of the total loss.")


class TrainSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    steps: Count | None = Field(None, description="How many updates to make; 2,000 by default.")
    minutes: Positive | None = Field(None, description="How long to train, in place of steps.")
    batch: Count | None = Field(None, description="Patches per update; 4, or 2 in 3D.")
    patch: Counts | None = Field(None, description="The size of a training patch.")
    loss: Annotated[Loss, one_of(Loss, reserve=False)] | None = Field(
        None, description="The loss of the outputs that it suits and that name none."
    )
    learning_rate: Positive = Field(3e-3, description="The peak learning rate.")
    validation: Rate = Field(0.1, description="The share of the cases that is held out.")
    oversample: Share = Field(0.33, description="The share of patches centred on a rarer label.")
    flip: Flag = Field(True, description="Whether patches may be mirrored.")
    augment: Flag = Field(True, description="Whether patches are mirrored, turned and tinted.")
    noise: NotNegative = Field(0.0, description="Noise added to the input only, in deviations.")
    normalise: Annotated[Normalisation, one_of(Normalisation, reserve=False)] | None = Field(
        None, description="Whose mean and deviation to use: `image` (default), `dataset` or `none`."
    )
    ignore: Ignored | None = Field(
        None, description="The label value, or [r, g, b], of unlabelled pixels; or `none`."
    )
    seed: Index = Field(0, description="Seeds the weights, the split and the patches.")
    outputs: Mapping[str, OutputSettings] = Field({}, description="What each output learns.")


def read_train_settings(graph: Graph, flags: Mapping[str, Written] | None = None) -> TrainSettings:
    """The spec's settings under the given flags, with an entry for every output."""
    section = graph.program.train
    written = dict(section.values) if section and not section.damaged else {}
    flags = flags or {}
    if flags.keys() & {"steps", "minutes"}:
        written = {key: item for key, item in written.items() if key not in ("steps", "minutes")}
    written |= flags
    scope = spec_scope(graph)
    outputs = _outputs(written.pop("outputs", None), graph, scope)
    if written.keys() >= {"steps", "minutes"}:
        message = "give `steps` or `minutes`, not both"
        scope.ledger.fail(Diagnostic("bad-value", message, written["minutes"].span))
    with suppress(Reported):
        span = graph.program.rows[0].span
        values = evaluate_all(written, scope)
        settings = validate(TrainSettings, "`train`", values, scope, span, {"outputs": outputs})
        if not scope.ledger.diagnostics:
            return settings
    raise SpecError(scope.ledger.diagnostics)


def settings_of(graph: Graph, flags: Mapping[str, str]) -> TrainSettings:
    """As `read_train_settings`, from the flags' text. A fault in a flag is a fault in the call."""
    labels = {key: f"--{key.replace('_', '-')}" for key in flags}
    try:
        written = {key: read_value(text, labels[key]) for key, text in flags.items()}
        return read_train_settings(graph, written)
    except SpecError as error:
        first = error.diagnostics[0]
        if first.span.source.name not in labels.values():
            raise
        cause = "it takes a number" if first.code == "unknown-param" else first.message
        raise UsageError(f"{first.span.source.name}: {cause}") from None


def read_ignore(text: str) -> int | Literal["none"]:
    """`--ignore`, where there is no spec yet."""
    try:
        return _ignored(Scope(Ledger(), {}, {}).evaluate(read_value(text, "--ignore")).data)
    except (Reported, BadValue):
        raise UsageError(
            f"--ignore takes a label value, a colour or `none`, not `{text}`"
        ) from None


def _outputs(written: Written | None, graph: Graph, scope: Scope) -> dict[str, OutputSettings]:
    outputs = dict.fromkeys(graph.outputs, OutputSettings.model_validate({}))
    shape = "`outputs` must map each output to `{target, loss, weight}`"
    if written is not None and not isinstance(written, Table):
        scope.ledger.fail(Diagnostic("bad-value", shape, written.span))
    if not isinstance(written, Table):
        return outputs
    for name, entry in written.values.items():
        if name not in outputs:
            hint = did_you_mean(name, outputs) or f"the outputs are {listed(outputs)}"
            message = f"`{name[:40]}` is not an output"
            scope.ledger.fail(Diagnostic("unknown-row", message, written.keys[name], hint))
        elif not isinstance(entry, Table):
            scope.ledger.fail(Diagnostic("bad-value", shape, entry.span))
        elif not entry.damaged:
            with suppress(Reported):
                outputs[name] = _output(entry, scope)
    return outputs


def _output(entry: Table, scope: Scope) -> OutputSettings:
    values = evaluate_all(entry.values, scope)
    output = validate(OutputSettings, "an output", values, scope, entry.span)
    if output.loss and (output.loss in IMAGE_LOSSES) != (output.target == "image"):
        message = f"`{output.loss}` does not suit `target: {output.target}`"
        hint = "`l1` and `l2` are for images, the others for labels"
        raise scope.ledger.fail(Diagnostic("bad-value", message, values["loss"].span, hint))
    return output
