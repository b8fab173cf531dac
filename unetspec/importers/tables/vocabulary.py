"""The words that tables have for layers and their settings, as patterns."""

from typing import Any

_CONV = r"conv(?:olution(?:al)?)?s?"
_POOL = r"pool(?:ing)?"
_AVERAGE = r"(?:av(?:era)?ge?|mean)"
_NORM = r"norm(?:ali[sz]ation)?"
# A space stands for any separator or none. After a colon come hints.
KINDS = {
    "conv_transpose": (
        rf"{_CONV} (?:\dd )?(?:transposed?|trans|t\b)"
        rf"|(?:transposed?|trans|tr|de|up|fractionally strided) {_CONV}|t{_CONV}"
    ),
    "conv:separable": rf"(?:depthwise )?sep(?:arable)? {_CONV}",
    "conv:depthwise": rf"(?:depthwise|dw) {_CONV}|{_CONV} dw",
    "conv:pointwise": rf"(?:pointwise|pw) {_CONV}",
    "conv:block": rf"{_CONV} (?:block|unit|module)s?|cbr",
    "conv:strided": rf"(?:strided|down) {_CONV}",
    "conv": _CONV,
    "max_unpool": rf"(?:max )?un {_POOL}",
    "global_max_pool": rf"(?:global|adaptive) max {_POOL}|gmp",
    "avg_pool:adaptive": rf"adaptive {_AVERAGE} {_POOL}",
    "global_avg_pool": rf"global (?:{_AVERAGE} )?{_POOL}|gap",
    "avg_pool": rf"{_AVERAGE} {_POOL}",
    "max_pool": rf"max(?:imum)? {_POOL}|mp",
    "max_pool:guessed": rf"{_POOL}|(?:down|sub) sampl(?:e|ing)",
    "upsample:linear": r"up sampling bilinear",
    "upsample": r"up (?:sampl|scal)(?:e|ing)(?: nearest)?|interpolat(?:e|ion)",
    "resize": r"resiz(?:e|ing)",
    "pixel_shuffle": r"pixel shuffler?|depth to space",
    "dense": r"dense|fully connected|full connection|fc|linear",
    "batch_norm": rf"(?:sync )?batch {_NORM}|bn",
    "instance_norm": rf"inst(?:ance)? {_NORM}|(?-i:IN)",
    "group_norm": rf"group {_NORM}|gn",
    "layer_norm": rf"layer {_NORM}|ln",
    "leaky_relu": r"l(?:eaky)? re lu",
    "prelu": r"p re lu",
    "relu6": r"relu6",
    "relu": r"re lu|rectified linear(?: unit)?|rectifier",
    "silu": r"silu|swish",
    "log_softmax": r"log soft max",
    "softmax": r"soft max",
    "sigmoid": r"sigmoid|logistic",
    **{
        kind: kind.replace("_", " ")
        for kind in (
            "elu",
            "gelu",
            "tanh",
            "softplus",
            "mish",
            "slice_channels",
            "subtract",
            "flatten",
            "reshape",
        )
    },
    "dropout:spatial": r"spatial drop out|dropout(?=[123]d)",
    "dropout": r"drop(?: out)?",
    "concat:crop": (
        r"(?:copy|concat(?:enate)?) (?:and|&) crop|crop (?:and|&|\+) (?:copy|concat(?:enate)?)"
    ),
    "concat": r"concat(?:enat(?:e|ion|ed))?|cat",
    "concat:guessed": r"skip(?: connection)?s?|merge",
    "add": r"(?:(?:element wise|residual) )?(?:add(?:ition)?|sum)|residual connection|shortcut|⊕",
    "multiply": r"(?:element wise )?(?:multipl(?:y|ication)|product)",
    "crop": r"crop(?:ping)?",
    "pad:reflect": r"reflect(?:ion)? pad(?:ding)?(?=[123]d)",
    "pad": r"zero pad(?:ding)?(?=[123]d)|(?:^|(?<=×\s))(?:zero )?pad(?:ding)?(?=;|$)",
    "rescale": r"rescal(?:e|ing)",
    "input": r"^input(?: (?:layer|image|volume|patch))?|(?<=\d )input|(?<=\) )input|^image(?=;|$)",
    "activation": r"activation(?: function)?|non linearity",
    "identity": r"identity|none",
}
KEYS = {
    "kernel": r"(?:kernel|filter|pool|window) size|kernel|window|size|ks|k",
    "stride": r"strides?|s|/",
    "padding": r"pad(?:ding)?|p",
    "dilation": r"dilation(?: rate)?|dilated|atrous|d",
    "channels_in": r"in (?:channels|features|ch)|in",
    "filters": r"(?:out |num )?(?:filters|channels|features|units)|out|ch|n|c|f",
    "groups": r"(?:num )?groups?|g",
    "output_padding": r"out(?:put)? pad(?:ding)?|op",
    "epsilon": r"eps(?:ilon)?",
    "momentum": r"momentum",
    "factor": r"(?:scale )?factor|scale",
    "slope": r"(?:negative )?slope|alpha|\u03b1",
    "rate": r"rate|prob(?:ability)?",
}
SETTINGS: dict[str, tuple[str, Any]] = {
    r"same(?: pad(?:ding)?)?|pad(?:ding)? [=:]? '?same'?|(?:zero )?padded": ("padding", "same"),
    r"valid(?: pad(?:ding)?)?|pad(?:ding)? [=:]? '?valid'?|no pad(?:ding)?|unpadded": (
        "padding",
        "valid",
    ),
    r"(?:no|without|w/o) bias|(?:use )?bias [=:] false": ("bias", False),
    r"(?:use )?bias(?: [=:] true)?": ("bias", True),
    r"align corners(?: [=:] true)?(?! ?[=:])": ("align_corners", True),
    r"align corners [=:] false": ("align_corners", False),
    r"(?:bi|tri)linear": ("mode", "linear"),
    r"rgb": ("filters", 3),
    r"gr[ae]y(?: scale)?": ("filters", 1),
    r"nearest(?: neighbou?r)?": ("mode", "nearest"),
}
FILLERS = (
    r"layers?|blocks?|with|and|of|by|followed|then|the|an?|each|final|last|first|initial"
    r"|out(?:put)?|enc(?:oder)?|dec(?:oder)?|bottleneck|bridge|stem|head|classifier|stage|level"
    r"|down|up|dilated|atrous|inplace(?:=\w+)?|dim=-?1|mode|pooling window|window|standard"
    r"|spatial|zero|neighbou?r|image|nn|torch|keras|tf|[123] d|x"
)
