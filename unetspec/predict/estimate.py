"""How long a plan will take, from timing one modest tile."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from time import perf_counter

import numpy as np

from unetspec.analysis.cost import count_macs
from unetspec.data.image import extent
from unetspec.predict.job import Job
from unetspec.predict.output import job_for
from unetspec.predict.predictor import Predictor
from unetspec.predict.targets import FilePair


def describe_plans(predictor: Predictor, pairs: Sequence[FilePair]) -> Iterator[str]:
    speed = cache(_seconds_per_mac)
    for pair in pairs:
        job = job_for(predictor, pair, len(pairs))
        yield f"{pair.sources[0]}: {job.plan} and {speed(job.predictor) * _job_macs(job):.1f} s"


def _macs(predictor: Predictor, sizes: tuple[int, ...]) -> int:
    measures = predictor.planner.measures
    return count_macs(measures.inference.at(sizes), measures.graph.nodes.values()) or prod(sizes)


def _seconds_per_mac(predictor: Predictor) -> float:
    sizes = predictor.trial_tile()
    tile = np.zeros((1, *sizes, predictor.channels), np.float32)
    predictor.engine.run(tile)  # the first call prepares its kernels
    start = perf_counter()
    predictor.engine.run(tile)
    return (perf_counter() - start) / _macs(predictor, sizes)


def _job_macs(job: Job) -> int:
    plan, predictor = job.plan, job.predictor
    if plan.exact:
        reads = Counter(extent(plan.reach(block)) for block in plan.blocks())
        total = sum(
            n * prod(read[: -plan.rank]) * _macs(predictor, read[-plan.rank :])
            for read, n in reads.items()
        )
    else:
        window = tuple(frame.padded for frame in plan.tiler.frames)
        total = plan.work // prod(window) * _macs(predictor, window)
    return total * len(predictor.mirrors())
