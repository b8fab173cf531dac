"""Traces a module with torch.export, and converts the graph that results."""

import logging
import math
import operator
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.utils import _pytree as trees

from unetspec.diagnostics import UnetspecError, UsageError, shape_text
from unetspec.importers.builder import Builder, tensors_in
from unetspec.importers.draft import Array, ImportProblems, InputRefused, Unsupported, identifier
from unetspec.importers.tensors import Tensor
from unetspec.importers.torch.operators import Call, operator_for

# Only these can hide a size in a constant. Tracing with open sizes takes far longer.
SIZE_DEPENDENT = ("pad", "slice", "narrow", "upsample", "unpool", "adaptive")
ON_SIZES: dict[Any, Any] = {
    torch.sym_max: np.maximum,
    torch.sym_min: np.minimum,
    torch.sym_float: np.float64,
    torch.sym_int: np.int64,
    math.trunc: np.int64,
    math.floor: lambda n: np.floor(n).astype(np.int64),
    math.ceil: lambda n: np.ceil(n).astype(np.int64),
    round: lambda n: np.round(n).astype(np.int64),
}


@contextmanager
def _in_inference(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, training in modes:
            part.training = training


def examples_of(module: object, example: object) -> tuple[torch.Tensor, ...]:
    given = example if isinstance(example, tuple | list) else (example,)
    if not isinstance(module, nn.Module):
        raise UsageError("`from_torch` takes an nn.Module; a file of weights holds no network")
    if not all(isinstance(x, torch.Tensor) and x.ndim > 1 and x.is_floating_point() for x in given):
        raise UsageError("the example is a float tensor of (N, C, *spatial), or a tuple of them")
    return tuple(x[:1].detach() for x in given)


def run_module(module: nn.Module, like: torch.Tensor, inputs: Sequence[Array]) -> list[Array]:
    """Its outputs for channels-last inputs. Raises InputRefused if it does not take them."""
    tensors = [torch.tensor(x).movedim(-1, 1).contiguous().to(like) for x in inputs]
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with _in_inference(module), torch.no_grad(), exact:
        try:
            result = module(*tensors)
        except Exception as error:  # whatever the user's own code raises
            cause = str(error).strip().partition("\n")[0]
            raise InputRefused(cause or type(error).__name__) from error
    outputs = [y for y in trees.tree_leaves(result) if isinstance(y, torch.Tensor)]
    return [y.float().cpu().numpy() for y in outputs]


def import_module(module: nn.Module, examples: tuple[torch.Tensor, ...]) -> Builder:
    name = type(module).__name__
    try:
        program = _traced(module, examples, open_sizes=False)
    except Exception as error:  # whatever the user's own code raises
        cause = str(error).strip().partition("\n")[0]
        raise UnetspecError(f"torch.export cannot trace {name} on this example: {cause}") from error
    builder = _converted(name, program, examples, open_sizes=False)
    if any(_depends_on_size(node) for node in program.graph.nodes):
        # torch.export fixes any size that comes down to 1, which a larger input avoids.
        doubled = tuple(x.repeat(1, 1, *[2] * (x.ndim - 2)) for x in examples)
        for traced_on in (examples, doubled):
            with suppress(Exception):
                general = _converted(name, _traced(module, traced_on, True), examples, True)
                if not general.problems:
                    return general
        size = shape_text(examples[0].shape[2:])
        builder.draft.assume(f"crops, pads and resizes are those that the module makes at {size}")
    if builder.problems:
        raise ImportProblems(name, "operation", builder.problems)
    return builder


def _depends_on_size(node: fx.Node) -> bool:
    name = str(node.target) if node.op == "call_function" else ""
    by_factor = "upsample" in name and node.args[1] is None
    is_global = "adaptive" in name and set(np.ravel(node.args[1])) == {1}  # type: ignore[arg-type]
    return any(word in name for word in SIZE_DEPENDENT) and not (by_factor or is_global)


def _traced(module: nn.Module, examples: tuple[torch.Tensor, ...], open_sizes: bool) -> Any:
    axes = [dict.fromkeys(range(2, x.ndim), torch.export.Dim.AUTO) for x in examples]
    logging.disable(logging.ERROR)
    try:
        with _in_inference(module), warnings.catch_warnings(action="ignore"):
            return torch.export.export(
                module, examples, dynamic_shapes=axes if open_sizes else None
            )
    finally:
        logging.disable(logging.NOTSET)


def _converted(
    name: str, program: Any, examples: Sequence[torch.Tensor], open_sizes: bool
) -> Builder:
    builder, signature = Builder(identifier(name), open_sizes), program.graph_signature
    shapes = {
        own: tuple(x.shape[1:]) for own, x in zip(signature.user_inputs, examples, strict=True)
    }
    values: dict[str, Any] = dict(zip(shapes, builder.declare(shapes, first=True), strict=True))
    stored = {**program.constants, **program.state_dict}
    values |= {one.arg.name: stored[one.target] for one in signature.input_specs if one.target}
    for node in program.graph.nodes:
        if node.op == "call_function" and node.users:
            arguments, keywords = fx.node.map_arg(
                (node.args, node.kwargs), lambda n: values[n.name]
            )
            path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
            own = path if str(kind).startswith("torch.nn") or _has_weights(node) else None
            label = f"`{path or node.name}` ({getattr(node.target, '__name__', node.target)})"
            convert = partial(_apply, builder, node.target, arguments, keywords)
            values[node.name] = builder.attempt(own or None, label, arguments, convert)
    result = trees.tree_unflatten(
        [values.get(str(own)) for own in signature.user_outputs], program.call_spec.out_spec
    )
    flat = isinstance(result, dict) and all(isinstance(x, Tensor) for x in result.values())
    builder.finish(
        [(str(k), x) for k, x in result.items()]
        if flat
        else [(None, x) for x in tensors_in(result)]
    )
    return builder


def _has_weights(node: fx.Node) -> bool:
    return any(source.name.startswith(("p_", "b_")) for source in node.all_input_nodes)


def _apply(builder: Builder, target: Any, arguments: Any, keywords: Any) -> Any:
    leaves = trees.tree_leaves((arguments, keywords))
    if target is operator.getitem:
        return arguments[0] if isinstance(arguments[0], Tensor) else arguments[0][arguments[1]]
    if not any(isinstance(leaf, Tensor) for leaf in leaves):
        if not hasattr(target, "_schema"):
            return ON_SIZES.get(target, target)(*arguments, **keywords)
        if any(isinstance(leaf, np.ndarray) for leaf in leaves):
            raise Unsupported("it makes a tensor that depends on the input's size")
        # Weights that are computed from weights, as in a weight norm, become plain ones.
        return target(*arguments, **keywords)
    if not hasattr(target, "_schema"):
        raise Unsupported("this operator has no row")
    schema = target._schema
    named = {one.name: one.default_value for one in schema.arguments}
    named |= dict(zip(named, arguments, strict=False)) | keywords
    learned = [named[key] for key in ("weight", "bias") if isinstance(named.get(key), torch.Tensor)]
    frozen = bool(learned) and not any(tensor.requires_grad for tensor in learned)
    plain = trees.tree_map_only(
        torch.Tensor, lambda t: t.detach().float().cpu().numpy().copy(), named
    )
    call = Call(builder, schema.name.rpartition("::")[2].strip("_"), plain, frozen)
    return operator_for(call.name)(call)
