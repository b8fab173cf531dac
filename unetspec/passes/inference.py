"""The passes that make a trained network faster to run. Its outputs change only by rounding."""

from collections.abc import Mapping

from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.passes.compose import compose_enlargements
from unetspec.passes.fold import drop_dropout, fold_norms, skip_initialisers
from unetspec.passes.weighted import Array, Weighted

PASSES = (drop_dropout, fold_norms, compose_enlargements, skip_initialisers)


def for_inference(
    measures: Measures, weights: Mapping[str, Array]
) -> tuple[Measures, dict[str, Array]]:
    net = Weighted(measures.graph, weights)
    for rewrite in PASSES:
        net = rewrite(net)
    fast = Measures(net.graph, measures.sized.sizes)
    return fast, {key: net.weights[key] for key in weight_shapes(fast.inference)}
