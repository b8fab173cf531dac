"""Remembers which blocks of a Zarr output are done, so that an interrupted job can go on."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from unetspec.atomic import partial_path, write_atomically
from unetspec.pipeline.arrays import Region
from unetspec.predict.job import Job
from unetspec.store.folder import StoredModel


def fingerprint(model: StoredModel, job: Job) -> str:
    """Changes with the model, the options, or the input's content as its statistics show it."""
    options = replace(job.predictor.options, memory=None)
    facts = (
        options,
        job.image.path.resolve(),
        job.image.shape,
        [*map(str, job.statistics)],
        job.plan.exact,
    )
    digest = sha256(model.compiled.source.data + model.record.model_dump_json().encode())
    digest.update(
        repr((facts, job.statistics.mean.tolist(), job.predictor.engine.precision)).encode()
    )
    for key in sorted(model.weights):
        digest.update(model.weights[key].data)
    return digest.hexdigest()


class Journal:
    def __init__(self, target: Path) -> None:
        self.folder = partial_path(target)

    def take_up(self, job: Job, fingerprint: str) -> Job:
        """The job on the blocks that it started with. Another job's remains are cleared away."""
        with suppress(OSError, ValueError, KeyError):
            earlier = json.loads((self.folder / "job.json").read_bytes())
            if earlier["fingerprint"] == fingerprint and (self.folder / "result").exists():
                # Blocks that are too large for today's budget are computed in parts.
                job.predictor.most_pixels = job.plan.largest_read
                return replace(job, plan=replace(job.plan, block=tuple(earlier["block"])))
        shutil.rmtree(self.folder, ignore_errors=True)
        write_atomically(
            self.folder / "job.json",
            json.dumps({"fingerprint": fingerprint, "block": job.plan.block}),
        )
        return job

    def _marker(self, block: Region) -> Path:
        return self.folder / "-".join(["done", *(str(part.start) for part in block)])

    def is_done(self, block: Region) -> bool:
        return self._marker(block).exists()

    def mark_done(self, block: Region) -> None:
        self._marker(block).touch()
