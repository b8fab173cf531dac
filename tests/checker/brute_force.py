"""Sizes by plain integer arithmetic, from the frameworks' documented rules and none of ours."""

from math import ceil

from tests.random_specs import GEOMETRY, Drawer, compiled


class Fails(Exception):
    pass


def need(condition):
    if not condition:
        raise Fails


def one(value):
    return value[0] if isinstance(value, list) else value


def pair(value):
    return tuple(one(value)) if isinstance(one(value), list) else (one(value),) * 2


def window(row, n):
    """The output's size, and whether the stride fits."""
    kernel = (one(row["kernel"]) - 1) * one(row.get("dilation", 1)) + 1
    stride = one(row.get("stride", row["kernel"]))
    if row["padding"] == "same":
        return ceil(n / stride), kernel < stride or n % stride == 0
    before, after = (0, 0) if row["padding"] == "valid" else pair(row["padding"])
    size = (n + before + after - kernel + (stride - 1) * row.get("ceil", 0)) // stride + 1
    if row.get("ceil") and (size - 1) * stride >= n + before:
        size -= 1
    return size, kernel < stride or (n if before + after else n - kernel) % stride == 0


def transposed(row, n):
    kernel, stride = (one(row["kernel"]) - 1) * one(row.get("dilation", 1)) + 1, one(row["stride"])
    if isinstance(row["padding"], str):
        return n * stride + (max(kernel - stride, 0) if row["padding"] == "valid" else 0)
    return (n - 1) * stride + kernel - sum(pair(row["padding"])) + one(row.get("output_padding", 0))


def border(row, n, sizes):
    sign = 1 if row["op"] == "pad" else -1
    total = sum(pair(row["amount"])) if "amount" in row else sign * (sizes[row["like"]] - n)
    before = pair(row["amount"])[0] if "amount" in row else one(row.get("offset", total // 2))
    need(0 <= before <= total)
    need(row.get("mode") != "reflect" or max(before, total - before) < n)
    return n + sign * total, sign > 0 or "amount" in row or "offset" in row or total % 2 == 0


def apply(row, inputs, sizes, rows):
    n, op = inputs[0], row["op"]
    if op in ("conv", "max_pool", "avg_pool"):
        return window(row, n)
    if op in ("crop", "pad"):
        return border(row, n, sizes)
    if op == "max_unpool":
        need(n == sizes[row["indices"]])
        return sizes[rows[row["indices"]]["from"][0]], True
    if op in ("concat", "add"):
        need("fit" in row or len(set(inputs)) == 1)
        return min(inputs), all((size - min(inputs)) % 2 == 0 for size in inputs)
    if op == "resize":
        return sizes[row["like"]] if "like" in row else one(row["size"]), True
    return transposed(row, n) if op == "conv_transpose" else n * one(row["factor"]), True


def facts(spec, n):
    """Whether n is in `runs`, `lossless` and `preserved`, and every row's size."""
    sizes, lossless = {"image": n}, True
    rows = {row["name"]: row for row in spec["layers"]}
    try:
        for row in spec["layers"]:
            size, *others = (sizes[name] for name in row["from"])
            for _ in range(spec["params"].get(row.get("repeat"), row.get("repeat", 1))):
                size, fits = apply(row, [size, *others], sizes, rows)
                need(size >= 1)
                lossless &= fits
            sizes[row["name"]] = size
    except Fails:
        return (False, False, False), None
    return (True, lossless, sizes[spec["outputs"][0]] == n), sizes


def compare(seed):
    """Returns False for a draw that this arithmetic, or the solver, does not cover."""
    spec = Drawer(seed, GEOMETRY, rank=1, blocks=False).spec(rows=4 + seed % 9)
    measures = compiled(spec).measures()
    (axis,), shapes = measures.axes, measures.inference.shapes
    adds = [node for node in measures.graph.nodes.values() if node.op.kind == "add"]
    if axis is None or any(shapes[source].pooled for node in adds for source in node.inputs):
        return False
    sets = (axis.runs, axis.lossless, axis.preserved)
    for n in (*range(1, 300), *range(10**9, 10**9 + 40)):
        members, sizes = facts(spec, n)
        assert members == tuple(bool(found) and n in found for found in sets), (seed, n)
        if sizes and n % 7 == 0:
            sized = measures.inference.at((n,))
            assert all(
                sized.shapes[path][0] == sizes[name]
                for name, path in measures.graph.outputs.items()
            )
    return True
