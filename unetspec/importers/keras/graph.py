"""Walks a model's config, through inner models too, and converts each call of a layer."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unetspec.diagnostics import UnetspecError
from unetspec.importers.builder import Builder, tensors_in
from unetspec.importers.draft import Unsupported
from unetspec.importers.keras.calls import LayerCall, Origin, modern
from unetspec.importers.keras.files import Config, LayerWeights, is_model, layers_of, name_of
from unetspec.importers.keras.functions import function_for
from unetspec.importers.keras.generated import GENERATED, is_generated
from unetspec.importers.keras.layers import converter_for
from unetspec.importers.keras.weighted import torch_layout
from unetspec.ir import limits
from unetspec.ir.ops import Op

FUNCTION_LAYERS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
STOCK_MODULES = ("keras.", "tf_keras.", "tensorflow")


class Reference(NamedTuple):
    layer: str
    call: int
    output: int


def plain(value: Any) -> Any:
    """A config's value without the wrappers that Keras serialises it in."""
    if isinstance(value, list):
        is_reference = len(value) == 3 and [*map(type, value)] == [str, int, int]
        return Reference(*value) if is_reference else [*map(plain, value)]
    if not isinstance(value, dict):
        return value
    inner: Any = value.get("config", value.get("items"))
    match value.get("class_name"):
        case "__keras_tensor__":
            return Reference(*plain(inner["keras_history"]))
        case "__tuple__":
            return plain(inner["value"] if isinstance(inner, dict) else inner)
        case "__ellipsis__":
            return ...
        case "__slice__":
            return plain(inner)
        case "__numpy__" | "__tensor__":
            return inner["value"]
    return {key: plain(item) for key, item in value.items()}


def _references(value: Any) -> Iterator[Reference]:
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def _node(node: Any) -> list[Any]:
    """The arguments and the keywords of one call."""
    if isinstance(node, dict) and "args" in node:
        return [plain(node["args"]), plain(node["kwargs"])]
    keywords: Config = {}

    def read(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: read(item) for key, item in entry.items()}
        if not isinstance(entry[0], str):
            return [*map(read, entry)]
        keywords.update(plain(entry[3]) if len(entry) > 3 else {})
        return plain(entry[2] if entry[0] == "_CONSTANT_VALUE" else entry[:3])

    first = read(node)
    return [[first[0] if isinstance(first, list) and len(first) == 1 else first], keywords]


def input_shapes(model: Config, given: Sequence[int] | None) -> dict[str, Sequence[int | None]]:
    """`given` stands in for the first."""
    layers = layers_of(model)
    if not layers:
        raise UnetspecError("the model has no layers")
    if model["class_name"] == "Sequential":
        if is_model(layers[0]):
            return input_shapes(layers[0], given)
        own = model["config"] if isinstance(model["config"], dict) else {}
        built = own.get("build_input_shape") or (model.get("build_config") or {}).get("input_shape")
        name = name_of(layers[0]) if layers[0]["class_name"] == "InputLayer" else "image"
        shapes = {name: modern("", layers[0]["config"])[1].get("batch_shape") or built}
    else:
        by_name = {
            name_of(layer): modern("", layer["config"])[1]
            for layer in layers
            if not is_model(layer)
        }
        shapes = {
            one.layer: by_name[one.layer].get("batch_shape")
            for one in _references(plain(model["config"]["input_layers"]))
        }
    if given:
        shapes[next(iter(shapes))] = [None, *given]
    if None in shapes.values():
        raise UnetspecError("the model does not say its input's shape; give it with --input")
    return {name: plain(shape)[1:] for name, shape in shapes.items()}


class Walker:
    def __init__(self, builder: Builder, origin: Origin, supplied: Mapping[str, list[Op]]) -> None:
        self.builder, self.origin, self.supplied = builder, origin, supplied
        self.seen: set[str] = set()
        self.calls = 0

    def model(self, model: Config, inputs: Any, weights: LayerWeights | None, frozen: bool) -> Any:
        own = model["config"] if isinstance(model["config"], dict) else {}
        frozen = frozen or own.get("trainable") is False
        layers = [layer for layer in layers_of(model) if layer["class_name"] != "InputLayer"]
        if model["class_name"] == "Sequential":
            for layer in layers:
                inputs = self.layer(layer, [inputs], {}, weights, frozen)
            return inputs
        entries = _references(plain(own["input_layers"]))
        results = {(one.layer, 0): x for one, x in zip(entries, tensors_in(inputs), strict=True)}
        waiting = deque(
            (layer, index, _node(node))
            for layer in layers
            for index, node in enumerate(layer["inbound_nodes"])
        )
        outputs = plain(own["output_layers"])
        # The calls of an inner model are counted from 1 in some versions.
        lowest = defaultdict[str, int](lambda: limits.OPS)
        for one in _references([outputs, *(node for _, _, node in waiting)]):
            lowest[one.layer] = min(lowest[one.layer], one.call)

        def key(one: Reference) -> tuple[str, int]:
            return one.layer, one.call - lowest[one.layer]

        def resolved(value: Any) -> Any:
            if isinstance(value, Reference):
                result = results[key(value)]
                several = list(tensors_in(result)) if isinstance(result, list | dict) else []
                return several[value.output] if several else result
            if isinstance(value, dict):
                return {name: resolved(item) for name, item in value.items()}
            return [*map(resolved, value)] if isinstance(value, list) else value

        put_off = 0
        while waiting:
            layer, index, node = waiting.popleft()
            if all(key(one) in results for one in _references(node)):
                arguments, keywords = resolved(node)
                results[name_of(layer), index], put_off = (
                    self.layer(layer, arguments, keywords, weights, frozen),
                    0,
                )
                continue
            self._count()
            if (put_off := put_off + 1) > len(waiting):
                raise ValueError(f"`{name_of(layer)}` reads a layer that does not come before it")
            waiting.append((layer, index, node))
        found = resolved(outputs)
        return found[0] if isinstance(found, list) and len(found) == 1 else found

    def _count(self) -> None:
        self.calls += 1
        if self.calls > limits.EXPANSION_STEPS:
            raise UnetspecError(f"the model expands to more than {limits.EXPANSION_STEPS:,} calls")

    def layer(
        self,
        layer: Config,
        arguments: list[Any],
        keywords: Config,
        weights: LayerWeights | None,
        frozen: bool,
    ) -> Any:
        self._count()
        name, builder = name_of(layer), self.builder
        if is_model(layer) and name not in self.supplied:
            return self.model(
                layer, arguments[0], None if weights is None else weights.get(name, {}), frozen
            )
        kind, config = modern(layer["class_name"].rpartition(">")[2], plain(layer["config"]))
        if kind == "TensorFlowOpLayer":
            arguments = arguments[0] if isinstance(arguments[0], list) else arguments
            for index, constant in sorted(
                (int(at), c) for at, c in config.get("constants", {}).items()
            ):
                arguments.insert(index, constant)
        stored = None if weights is None else weights.get(name, [])
        call = LayerCall(
            builder,
            kind,
            config,
            arguments,
            keywords,
            stored,
            frozen or config.get("trainable") is False,
            self.origin,
        )
        if stored and len(layer.get("inbound_nodes", ())) > 1:
            builder.draft.assume(
                f"each call of the shared layer {name} has its own copy of the weights"
            )
        if any(
            value for key, value in config.items() if key.endswith(("regularizer", "constraint"))
        ):
            builder.draft.assume(
                "regularisers and constraints are left out; they matter only in training"
            )
        self.seen.add(name)
        return builder.attempt(
            name, f"`{name}` ({layer['class_name']})", arguments, lambda: self._convert(layer, call)
        )

    def _convert(self, layer: Config, call: LayerCall) -> Any:
        if (ops := self.supplied.get(name_of(layer))) is not None:
            return _as_supplied(call, ops)
        registered, module = (
            layer.get("registered_name") or layer["class_name"],
            layer.get("module"),
        )
        if is_generated(registered) and call.kind in GENERATED:
            return GENERATED[call.kind](call)
        if call.kind in FUNCTION_LAYERS or ".ops" in str(module):
            return function_for(call)(call)
        # A subclass may compute anything, whatever it is called.
        own_code = ">" in registered or (module and not str(module).startswith(STOCK_MODULES))
        if own_code and not registered.startswith("Addons>"):
            raise Unsupported("it is the model's own code, which is never run")
        return converter_for(call.kind)(call)


def _as_supplied(call: LayerCall, ops: list[Op]) -> Any:
    builder, xs = call.builder, list(tensors_in(call.arguments))
    first, stored = builder.is_first(xs[0]), list(call.stored or ())
    rows = [builder.image(x, first) for x in xs]
    for op in ops:
        arguments = {key: getattr(op, key) for key in op.model_fields_set}
        if "like" in arguments and arguments["like"] not in builder.shapes:
            raise Unsupported(f"there is no layer `{arguments['like']}` before it")
        rows = rows[: op.arity[1]]
        names = [weight.name for weight in op.weights([builder.shapes[row] for row in rows])]
        if call.stored is not None and len(stored) < len(names):
            raise Unsupported("the file has too few weights for the row that was given for it")
        weights = {name: torch_layout(stored.pop(0)) for name in names if stored}
        rows = [builder.add(op.kind, rows, weights, **arguments)]
    if stored:
        raise Unsupported("the row that was given for it has no place for its weights")
    builder.draft.assume(f"the row for {builder.name} was supplied, and not read from the source")
    return builder.plain(rows[0], first)
