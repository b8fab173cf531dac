"""One result file on its way from an input file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

from unetspec.atomic import writing
from unetspec.data.axes import arrange
from unetspec.data.formats import format_of, open_stored, suffix_of
from unetspec.data.image import Image
from unetspec.data.stored import Sink
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import RunFailed
from unetspec.pipeline.arrays import Array, Region
from unetspec.predict.job import Job, plan_job
from unetspec.predict.journal import Journal, fingerprint
from unetspec.predict.predictor import Predictor
from unetspec.predict.targets import FilePair
from unetspec.store.folder import StoredModel


def open_input(predictor: Predictor, sources: Sequence[Path]) -> Image:
    parts = [open_stored(path) for path in sources]
    return arrange(
        parts,
        predictor.rank,
        predictor.pipeline.geometry.orientation,
        channels=predictor.channels,
    )


def job_for(predictor: Predictor, pair: FilePair, files: int = 1) -> Job:
    image = open_input(predictor, pair.sources)
    kind = predictor.result_type()
    result = prod(image.shape) * kind.channels * kind.dtype.itemsize
    # Decoding and encoding each need a second copy, and the next file is read meanwhile.
    held = 2 * (
        image.nbytes * image.stored.in_memory + result * format_of(pair.target).FileSink.holds_all
    )
    return plan_job(predictor, image, held=held * min(files, 2))


@dataclass
class Output:
    """One file on its way."""

    pair: FilePair
    error: str | None = None
    job: Job = field(init=False)
    sink: Sink | None = None
    journal: Journal | None = None
    blocks: list[Region] = field(default_factory=list)

    def start(self, model: StoredModel, predictor: Predictor, files: int) -> None:
        target = self.pair.target
        self.job = job_for(predictor, self.pair, files)
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if suffix_of(target).endswith(".zarr"):
                self.journal = Journal(target)
                self.job = self.journal.take_up(self.job, fingerprint(model, self.job))
            self.sink = format_of(target).FileSink(target, self.job.layout())
        self.blocks = [
            b for b in self.job.plan.blocks() if not (self.journal and self.journal.is_done(b))
        ]

    def write(self, block: Region, decoded: Array) -> None:
        assert self.sink is not None
        with writing(self.pair.target):
            self.sink.write(*self.job.image.to_stored(block, self.job.for_file(decoded)))
            if self.journal:
                self.journal.mark_done(block)

    def finish(self) -> None:
        if self.sink and not self.error:
            with self.guarded(), writing(self.pair.target):
                self.sink.commit()
                self.sink = None
        if self.sink:
            self.sink.abandon()
        self.sink = None
        vars(self).pop("job", None)  # its image may be large

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """One bad file must not lose the rest."""
        try:
            yield
        except RunFailed as error:
            self.error = self.error or f"{self.pair.sources[0]}: {error}"
        except UnetspecError as error:
            self.error = self.error or str(error)
        except MemoryError:
            self.error = self.error or f"{self.pair.sources[0]}: out of memory"
