"""Compares exact tiles with one pass on a random spec."""

from dataclasses import replace

import numpy as np

from tests.random_specs import GEOMETRY, Drawer
from tests.support import noise, stored_model
from unetspec.analysis.tiling import Tiling
from unetspec.data.axes import arrange
from unetspec.data.stored import held
from unetspec.predict.job import plan_job
from unetspec.predict.tiles import ExactTiler
from unetspec.verify import difference

LARGEST = {1: 600, 2: 120, 3: 44}


def job_on(model, array, **options):
    predictor = model._predictor(options)
    return plan_job(
        predictor, arrange([held("array", array)], predictor.rank, channels=predictor.channels)
    )


def in_blocks(job, block):
    return replace(job, plan=replace(job.plan, block=tuple(block))).whole(job.for_file)


def compare(seed, folder):
    """Returns whether the draw could be tiled, with tiles smaller than the image."""
    spec = Drawer(seed, GEOMETRY | {"tanh": 2, "batch_norm": 1}).spec(rows=3 + seed % 5)
    model = stored_model(folder, spec | {"outputs": spec["outputs"][:1]}, values=None)
    predictor, random = model._predictor({}), np.random.default_rng(seed)
    if not isinstance(predictor.planner.tiling(), Tiling):
        return False
    shape = random.integers(1, LARGEST[predictor.rank], predictor.rank)
    job = job_on(model, noise(*shape, predictor.channels))
    if job.plan.memory - predictor.baseline > 2e8:
        return False
    one_pass = replace(job, plan=replace(job.plan, tiler=ExactTiler(job.plan.tiler.frames, None)))
    block = [int(random.integers(n // 4, n)) + 1 for n in shape]
    assert difference(in_blocks(one_pass, shape), in_blocks(job, block)) < 1e-4, seed
    cut = replace(job.plan, block=tuple(block))
    return len(set(map(str, map(cut.reach, cut.blocks())))) > 1
