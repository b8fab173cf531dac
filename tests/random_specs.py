"""Draws valid specs from the whole language. The checker itself says which draws to keep."""

import json
import random
from math import prod

from unetspec.analysis.compiled import compile_spec
from unetspec.analysis.lints import activations
from unetspec.diagnostics import Source
from unetspec.ir.ops import FUSED_FAMILIES, OPS

ACTIVATIONS = list(FUSED_FAMILIES["activation"])
NORMS = list(FUSED_FAMILIES["norm"])
WEIGHTED = {"conv": 8, "conv_transpose": 5, "max_pool": 4, "avg_pool": 3, "max_unpool": 4}
WEIGHTED |= {"concat": 3, "add": 2, "crop": 2, "pad": 2, "upsample": 2, "resize": 2}
WEIGHTED |= {"global_avg_pool": 0.5, "global_max_pool": 0.5, "flatten": 0.4, "reshape": 0.6}
WEIGHTED |= dict.fromkeys(ACTIVATIONS, 0.3)
KINDS = {kind: WEIGHTED.get(kind, 1) for kind in OPS}
GEOMETRY = {
    kind: KINDS[kind]
    for kind in """conv conv_transpose max_pool avg_pool max_unpool concat add crop pad upsample
    resize pixel_shuffle""".split()
}
AWKWARD_NAMES = "class x F nn type layers name self forward input min repeat zeros ops l no".split()


def compiled(spec):
    return compile_spec(Source("random.yaml", json.dumps(spec)), {})


class Drawer:
    def __init__(self, seed, kinds=KINDS, rank=None, blocks=True):
        self.random = random.Random(seed)
        self.kinds, self.blocks = kinds, blocks
        self.rank = rank or self.random.choice([1, 2, 2, 3])
        self.plain = kinds is not KINDS

    def maybe(self, share=0.3):
        return self.random.random() < share

    def axes(self, low, high, rank):
        draw = self.random.randint
        return [draw(low, high) for _ in range(rank)] if self.maybe() else draw(low, high)

    def sides(self, high, rank):
        if self.maybe():
            return [[self.random.randint(0, high) for _ in "ab"] for _ in range(rank)]
        return self.axes(0, high, rank)

    def padding(self, high, rank):
        return self.random.choice(["valid", "same", "same", self.sides(high, rank)])

    def width(self):
        return self.random.choice([1, 2, 3, 4, 8, "width", "width * 2", "width / 2"])

    def nested(self, kind, rank):
        arguments = self.arguments(kind, [], (rank + 1) * [1])
        return {"op": kind, **arguments} if arguments else kind

    def arguments(self, kind, names, shape):
        pick, rank = self.random.choice, len(shape) - 1
        optional, required = {}, {}
        if kind in ("conv", "conv_transpose", "dense"):
            inits = ["he_uniform", "glorot_normal", "glorot_uniform", "zeros", "bilinear"]
            optional = {"bias": False, "frozen": True, "init": pick(inits)}
            if not self.plain:
                optional["norm"] = self.nested(pick(NORMS), rank)
                optional["activation"] = self.nested(pick(ACTIVATIONS), rank)
            required = {"units": self.width()}
        if kind in ("conv", "conv_transpose"):
            required = {"filters": self.width(), "kernel": self.axes(1, 4, rank)}
            required |= {
                "padding": self.padding(2, rank),
                "stride": self.axes(1, pick([1, 2, 3]), rank),
            }
            optional["dilation"] = self.axes(1, 3, rank)
            optional |= (
                {"groups": 2} if kind == "conv" else {"output_padding": self.axes(0, 2, rank)}
            )
        elif kind in ("max_pool", "avg_pool"):
            required = {"kernel": self.axes(1, 4, rank), "padding": self.padding(2, rank)}
            optional = {"stride": self.axes(1, 3, rank), "ceil": True}
        elif kind == "max_unpool":
            required = {"indices": pick(names[-2:])}
        elif kind.startswith("global"):
            optional = {"keep_axes": True}
        elif kind in ("upsample", "resize"):
            target = pick([{"like": pick(names)}] * 3 + [{"size": self.axes(1, 9, rank)}])
            required = {"factor": self.axes(1, 3, rank)} if kind == "upsample" else target
            required["mode"] = pick(["nearest", "linear"])
            optional = {"align_corners": True}
        elif kind in ("crop", "pad"):
            required = pick([{"amount": self.sides(3, rank)}, {"like": pick(names)}])
            optional = {"offset": self.axes(0, 2, rank)}
            required |= {"mode": pick(["zeros", "reflect", "replicate"])} if kind == "pad" else {}
        elif kind in ("concat", "add", "subtract", "multiply"):
            required = {"fit": "crop"} if self.maybe(0.5) else {}
        elif kind in NORMS:
            optional = {"epsilon": pick([1e-3, 0.1]), "affine": False}
            optional |= {"momentum": pick([0.01, "rate"])} if kind == "batch_norm" else {}
            required = {"groups": pick([1, 2])} if kind == "group_norm" else {}
        elif kind == "leaky_relu":
            optional = {"slope": pick([0.2, "rate", "rate / 2"])}
        elif kind == "dropout":
            required, optional = {"rate": pick([0.5, "rate"])}, {"spatial": True}
        elif kind == "reshape":
            flat = prod(shape)
            required = {"shape": pick([[flat], shape[::-1], [1] * self.rank + [flat]])}
        elif kind == "pixel_shuffle":
            required = {"factor": self.axes(1, 2, rank)}
        elif kind == "slice_channels":
            optional = {"start": 1, "stop": pick([1, 2, "width - 1"])}
        elif kind == "rescale":
            optional = {"factor": pick([-2, "rate + 1"]), "offset": pick([0.5, "-rate"])}
        return required | {key: value for key, value in optional.items() if self.maybe()}

    def row(self, names, shapes, spec):
        kind = self.random.choices(list(self.kinds), list(self.kinds.values()))[0]
        pools = [row["name"] for row in spec["layers"][-2:] if row["op"] == "max_pool"]
        kind = "max_unpool" if pools and self.maybe() else kind
        source = names[-1] if self.maybe(0.85) else self.random.choice(names)
        least, most = OPS[kind].arity
        count = least + (most is None and self.maybe(0.2))
        sources = [source, *self.random.choices(names, k=count - 1)]
        self.random.shuffle(sources)
        free = [name for name in AWKWARD_NAMES if name not in names]
        name = self.random.choice(free) if self.maybe(0.15) else f"r{len(names)}"
        row = {
            "name": name,
            "op": kind,
            "from": sources,
            **self.arguments(kind, names, shapes[source]),
        }
        if self.blocks and spec["blocks"] and self.maybe(0.12):
            block = self.random.choice(list(spec["blocks"]))
            inputs = spec["blocks"][block]["inputs"]
            sources = [source, *self.random.choices(names, k=len(inputs) - 1)]
            row = {"name": name, "op": block, "from": sources, "width": self.width()}
        elif self.blocks and self.maybe(0.15) and not {"like", "indices"} & row.keys():
            row = self.as_block(row, spec)
        return row | (
            {"repeat": self.random.choice([1, 2, 3, "times"])} if self.maybe(0.12) else {}
        )

    def as_block(self, row, spec):
        inputs = ["x", "skip", "lambda"][: len(row["from"])]
        rows = [{key: value for key, value in row.items() if key != "name"} | {"from": inputs}]
        if self.maybe(0.5):
            rows.append(
                self.random.choice([{"op": "tanh"}, {"op": "concat", "from": ["prev", "x"]}])
            )
        name = f"block{len(spec['blocks'])}"
        params = {"width": self.random.choice([2, "width * 2"])}
        spec["blocks"][name] = {"inputs": inputs, "params": params, "layers": rows}
        return {"name": row["name"], "op": name, "from": row["from"]}

    def spec(self, rows=None):
        high = {1: 40, 2: 20, 3: 11}[self.rank]
        size = [self.random.randint(high // 3, high) for _ in range(self.rank)]
        inputs = {"image": [*size, self.width()]}
        if not self.plain and self.maybe(0.25):
            inputs["extra"] = self.random.choice([[*size, 2], [4], [*[3] * self.rank, 1]])
        params = {"width": 4, "rate": 0.25, "times": 2}
        spec = {"name": "random", "inputs": inputs, "params": params, "blocks": {}, "layers": []}
        names = list(inputs)[::-1]
        shapes = {
            name: list(one.shape)
            for name, one in compiled(spec | {"layers": [{"op": "relu"}]}).graph.inputs.items()
        }
        wanted = rows or self.random.randint(3, 9)
        while len(spec["layers"]) < wanted:
            trial = spec | {"blocks": dict(spec["blocks"])}
            row = self.row(names, shapes, trial)
            trial["layers"] = [*spec["layers"], row]
            measures = compiled(trial).measures()
            if measures.runs and not any(
                d.code == "one-channel" for d in activations(measures.sized)
            ):
                shape = measures.sized.shapes[measures.graph.outputs[row["name"]]]
                if prod(shape) <= 20_000 and shape[-1] <= 600:
                    spec, shapes[row["name"]] = trial, list(shape)
                    names.append(row["name"])
        read = {name for row in spec["layers"] for name in row["from"]}
        ends = [name for name in names[::-1] if name not in read and name not in inputs]
        return spec | {"outputs": ends if self.plain or self.maybe(0.8) else ends[:1]}
