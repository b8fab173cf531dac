"""The layers that our own generated Keras code defines."""

from typing import Any

from unetspec.importers.builder import tensors_in
from unetspec.importers.draft import Unsupported
from unetspec.importers.keras.calls import LayerCall
from unetspec.importers.keras.files import Config
from unetspec.importers.keras.layers import Converter, CroppedToSmallest, converter_for
from unetspec.importers.padding import sides_of
from unetspec.importers.tensors import Tensor


def is_generated(registered_name: str) -> bool:
    return registered_name.startswith(("unetspec>", "sizes_"))


def _rows(call: LayerCall) -> list[str]:
    return [call.builder.image(x, False) for x in tensors_in(call.arguments)]


def _like(call: LayerCall, kind: str, **arguments: Any) -> Tensor:
    row, like = _rows(call)
    offset: Config = {"offset": tuple(call.config["offset"])} if call.config.get("offset") else {}
    return call.builder.plain(
        call.builder.add(kind, [row], like=like, **arguments, **offset), False
    )


def _resize(call: LayerCall) -> Tensor:
    config = call.config
    own = {"mode": config["mode"], "align_corners": config.get("align_corners", False)}
    for kind, key in (("upsample", "factor"), ("resize", "size")):
        if config.get(key):
            return call.builder.on_image(
                call.x, False, kind, None, **own, **{key: tuple(config[key])}
            )
    return _like(call, "resize", **own)


def _pad_same(call: LayerCall) -> Tensor:
    sizes = call.builder.extents(call.x)[1:-1]
    geometry = zip(sizes, call.config["kernel"], call.config["strides"], strict=True)
    totals = [(spare + abs(spare)) // 2 for spare in (k - 1 - (n - 1) % s for n, k, s in geometry)]
    return call.builder.pad(
        call.x, {a + 1: (n // 2, n - n // 2) for a, n in enumerate(totals)}, "zeros"
    )


def _unpool(call: LayerCall) -> Tensor:
    (_, source), config, builder = _rows(call), call.config, call.builder
    for layer in builder.draft.layers.values():
        if (layer.kind, layer.inputs) == ("max_pool", [source]):
            own, sides = (
                layer.arguments,
                sides_of(layer.kind, layer.arguments, len(config["kernel"])),
            )
            found = [*own["kernel"]], [*own["stride"]], [pair[0] for pair in sides or ()] or None
            if found == (config["kernel"], config["strides"], config["before"]):
                return builder.unpool(call.arguments[0][0], False, layer.name)
    raise Unsupported("no pool goes with it")


def _ceil_average(call: LayerCall) -> Tensor:
    geometry: Config = {
        "kernel": tuple(call.config["kernel"]),
        "stride": tuple(call.config["strides"]),
    }
    return call.builder.windowed(call.x, False, "avg_pool", "valid", ceil=True, **geometry)


GENERATED: dict[str, Converter] = {
    "CheckSize": lambda call: call.arguments[0],
    "DilatedConv": converter_for("Conv2D"),
    "MaxPooling3D": converter_for("MaxPooling3D"),
    "PReLU": converter_for("PReLU"),
    "Pad": lambda call: call.builder.pad(
        call.x, dict(enumerate(map(tuple, call.config["sides"]), 1)), call.config["mode"]
    ),
    "PadSame": _pad_same,
    "PadLike": lambda call: _like(call, "pad", mode=call.config["mode"]),
    "CropLike": lambda call: _like(call, "crop"),
    "CropToSmallest": lambda call: [
        CroppedToSmallest(x.row, x.view, x.border) for x in call.arguments[0]
    ],
    "CeilAveragePooling": _ceil_average,
    "MaxUnpooling": _unpool,
    "Resize": _resize,
    "PixelShuffle": lambda call: call.builder.on_image(
        call.x, False, "pixel_shuffle", factor=tuple(call.config["factor"])
    ),
}
