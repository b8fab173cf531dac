"""What a table's column holds, from its heading."""

import re

Roles = list[tuple[str, ...]]  # for each column
_COUNT = r"(#|no|nr|num|number|n)( of)? ?"
ROLES = {
    "index": r"#|no|nr|id|idx|index|row|step|(layer|row) (no|number|#|index|id)|# ?layer",
    "name": (
        r"(layer|block|module|stage|node)s? ?(name|label)|name|label|stage|block|level|part"
        r"|section|path|module|component|unit"
    ),
    "layer": (
        r"layers?|layer ?type|type( of layer)?|op(eration|erator)?s?( type)?|kind|function"
        r"|block type|layer (description|operation)"
    ),
    "details": (
        r"descriptions?|details?|config(uration)?s?|structure|architecture|settings?|options?"
        r"|arguments?|hyper ?parameters?|spec(ification)?s?|composition|attributes"
        r"|layer (details|parameters|config(uration)?)"
    ),
    "filters": (
        rf"({_COUNT})?((out(put)?|conv) ?)?"
        r"(filters|channels?|ch|chns?|feature ?maps?|maps|features|kernels|units|neurons|nodes"
        r"|outputs)( out| (count|number))?|filter (count|number)|c ?out|c|f|depth|width"
        rf"|{_COUNT}(filter|kernel)"
    ),
    "channels_in": (
        rf"({_COUNT})?in(put)? ?(channels?|ch|features|feature ?maps|maps)|c ?in|channels? in"
    ),
    "kernel": (
        r"(conv |pool |pooling )?(kernel|filter|patch|window|pool|pooling)s? ?"
        r"(size|shape|dim(ension)?s?)|kernel|filter|window|k|ks|ksize"
    ),
    "stride": r"strides?( size)?|str|s|sub ?sampl(e|ing)|step size",
    "padding": r"(zero )?pad(ding)?s?( (size|type|mode))?|p|border( mode)?",
    "dilation": r"dilations?( rate)?|atrous( rate)?|d",
    "groups": r"groups?|g",
    "norm": r"(batch ?)?norm(ali[sz]ation)?|bn",
    "activation": r"act(ivation)?s?( ?(function|func|fn))?|non ?linearity|relu",
    "dropout": r"drop ?out( (rate|prob(ability)?))?|drop rate",
    "bias": r"(use )?bias",
    "repeat": rf"repeats?|repetitions?|times|n|count|{_COUNT}(layers|repeats|blocks)",
    "output": (
        r"(out(put)?|feature ?map|activation|tensor|image|map|spatial) ?"
        r"(size|shape|dim(ension)?s?|resolution|volume|tensor)|out(put)?|shape|resolution"
        r"|dim(ension)?s?|size out"
    ),
    "size": r"size",
    "input": r"in(put)?s? ?(size|shape|dim(ension)?s?|resolution|volume|tensor)?|size in",
    "from": (
        r"from|connected to|connections?|sources?|input (from|layers?)|previous( layer)?|parents?"
    ),
    "skip": r"(skip|shortcut|concat(enat(e|ed|ion))?)s?( (connections?|from|with|to))*",
    "parameters": rf"({_COUNT}|total |trainable |learnable )?(param(eter)?s?|weights)( ?#| count)?",
    "notes": r"notes?|remarks?|comments?|purpose|rationale|role",
    "ignored": (
        r"[gmk]?(flops?|macs?|madds?)|mult adds|receptive field|rf|jump|memory|trainable|param %"
    ),
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in ROLES.items()}


def roles_of(heading: str) -> tuple[str, ...]:
    """Several for a heading such as `kernel / stride`; none if it is not known."""
    words = re.sub(r"[(\[].*?[)\]]|[?.:*]", " ", heading[:200].lower())
    parts = [
        " ".join(re.sub("[-_;]", " ", part).split()) for part in re.split(r"[/,&]| and ", words)
    ]
    roles = [
        next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(part)), "")
        for part in parts
    ]
    if len(roles) > 1:
        roles = ["kernel" if role == "size" else role for role in roles]
    return tuple(dict.fromkeys(roles)) if all(roles) else ()


def header_roles(cells: tuple[str, ...]) -> Roles | None:
    """None unless most of these cells are headings."""
    roles = [roles_of(cell) if cell else () for cell in cells]
    known, filled = sum(map(bool, roles)), sum(map(bool, cells))
    has_values = any(re.fullmatch(r"[\d\s×x,.()*]+", cell) for cell in cells)
    kinds = {role for own in roles for role in own} - {
        "input",
        "output",
        "activation",
        "norm",
        "dropout",
        "skip",
    }
    if known < 2 or 2 * known < filled or has_values or not kinds:
        return None
    # Beside a column of types, the one called "Layer" has the names.
    layers = [index for index, own in enumerate(roles) if own[:1] == ("layer",)]
    if len(layers) > 1:
        roles[next((i for i in layers if cells[i].lower().rstrip("s") == "layer"), layers[0])] = (
            "name",
        )
    return roles
