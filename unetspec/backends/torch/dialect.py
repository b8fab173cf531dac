"""How PyTorch spells a block, a call and the whole network."""

import re

from unetspec.backends.code import (
    Bracketed,
    Code,
    Line,
    after,
    around,
    call,
    docstring,
    list_of,
    text_of,
)
from unetspec.backends.dialect import Definition, Imports, Rounds, Use
from unetspec.backends.frame import Frame, Site
from unetspec.backends.registry import TORCH
from unetspec.ir.arguments import Dimensions
from unetspec.ir.ops import Op

# A test compares these with the installed nn.Module.
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda
    double dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter
    get_submodule half ipu load_state_dict modules mtia named_buffers named_children named_modules
    named_parameters parameters register_backward_hook register_buffer register_forward_hook
    register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook
    register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module
    register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu
    zero_grad""".split()
)


class TorchDialect:
    name = "torch"
    needs_channels = True
    reserved_attributes = MODULE_ATTRIBUTES
    imports: Imports = (
        (
            ("", "math"),
            ("collections.abc", "Sequence"),
            ("pathlib", "Path"),
            ("typing", "Any"),
            ("typing", "TypeVar"),
        ),
        (
            ("", "numpy as np"),
            ("", "torch"),
            ("", "torch.nn.functional as F"),
            ("torch", "Tensor"),
            ("torch", "nn"),
        ),
    )

    def definition_name(self, block: str) -> str:
        words = re.findall("[A-Za-z0-9]+", block)
        name = "".join(word[0].upper() + word[1:] for word in words)
        return name if name.isidentifier() else f"Net{name}"

    def shape_comment(self, shape: Dimensions) -> str:
        return " x ".join(str(size or "?") for size in (shape[-1], *shape[:-1]))

    def helpers_of(self, op: Op) -> str:
        return TORCH.of(op).helpers

    def emit(self, site: Site) -> Code:
        emitter = TORCH.of(site.op)
        site.in_forward = not emitter.module
        return emitter.emit(site.op, site)

    def inlines(self, layer: Op, following: Op) -> bool:
        return TORCH.of(following).inline

    def emit_activated(self, layer: Site, activation: Site) -> Code:
        activation.wraps = self.emit(layer)
        return self.emit(activation)

    def emit_call(
        self, frame: Frame, use: Use, inputs: list[str], path: str, attribute: str
    ) -> Code:
        return _member(frame, attribute, _constructor(use), inputs)

    def emit_repeat(
        self, frame: Frame, rounds: Rounds, inputs: list[str], path: str, attribute: str
    ) -> Code:
        modules = list(map(_constructor, rounds.first))
        if rounds.rest:
            loop = _constructor(rounds.rest), f"for _ in range({rounds.more})"
            modules.append(Bracketed("*[", loop, "]", comprehension=True))
        chain = (
            call("Chain", list_of(modules)) if len(inputs) > 1 else call("nn.Sequential", *modules)
        )
        return _member(frame, attribute, chain, inputs)

    def define(self, definition: Definition) -> str:
        return _class(definition, definition.docstring(1), definition.frame.body, "Tensor")

    def define_network(
        self, definition: Definition, outputs: dict[str, str], guarded: str | None
    ) -> str:
        frame = definition.frame
        definition.params = [param for param in definition.params if param in frame.params]
        check = [Line(f"check_size({frame.inputs[guarded]}.shape[2:])")] if guarded else []
        first, *others = outputs.values()
        entries = tuple(f'"{name}": {variable}' for name, variable in outputs.items())
        result = Bracketed("return {", entries, "}") if others else f"return {first}"
        body = [*check, *frame.body, Line(result)]
        if not others and (value := after(f"{first} = ", body[-2].code)):
            body[-2:] = [body[-2]._replace(code=around("return ", value))]
        network = _class(
            definition,
            docstring(["The whole network."], 1),
            body,
            "dict[str, Tensor]" if others else "Tensor",
        )
        signature = call("def build_model", *definition.signature(defaults=True))
        names = [frame.params[param] for param in definition.params]
        builder = [
            text_of([Line(around("", signature, f" -> {definition.name}:"))], 0),
            text_of([Line(call(f"return {definition.name}", *names))], 1),
        ]
        return network + "\n\n\n" + "\n".join(builder)


def _constructor(use: Use) -> Code:
    """Leading arguments go by position while that reads clearly."""
    arguments = list(use.keywords)
    for index, (key, code) in enumerate(use.arguments):
        if key != code and key not in ("filters", "units"):
            break
        arguments[index] = code
    return call(use.name, *use.channels, *arguments)


def _member(frame: Frame, attribute: str, constructor: Code, inputs: list[str]) -> Code:
    frame.members.append(Line(around(f"self.{attribute} = ", constructor)))
    return call(f"self.{attribute}", *inputs)


def _class(definition: Definition, doc: str, body: list[Line], returns: str) -> str:
    frame = definition.frame
    parts = [f"class {definition.name}(nn.Module):\n{doc}"]
    if frame.members or definition.params:
        signature = around("", call("def __init__", "self", *definition.signature()), " -> None:")
        members = [Line("super().__init__()"), *frame.members]
        parts.append(f"{text_of([Line(signature)], 1)}\n{text_of(members, 2)}")
    inputs = (f"{frame.inputs[name]}: Tensor" for name in definition.inputs)
    signature = around("", call("def forward", "self", *inputs), f" -> {returns}:")
    parts.append(f"{text_of([Line(signature)], 1)}\n{text_of(body, 2)}")
    return "\n\n".join(parts)
