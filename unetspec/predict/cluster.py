"""Spreads a Zarr job's blocks over a Dask cluster whose workers see the same files."""

from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from uuid import uuid4

from unetspec.console import Console
from unetspec.data.formats import format_of, suffix_of
from unetspec.diagnostics import UnetspecError, UsageError
from unetspec.engines.base import Placement
from unetspec.extras import missing_extra
from unetspec.pipeline.arrays import Region
from unetspec.pipeline.intensity import Statistics
from unetspec.predict.job import Job
from unetspec.predict.journal import Journal
from unetspec.predict.output import Output, open_input
from unetspec.predict.planner import Plan
from unetspec.predict.predictor import Options, Predictor, open_network
from unetspec.predict.targets import FilePair
from unetspec.store.folder import StoredModel, read_model

CONNECT_SECONDS = 10
_one_at_a_time = Lock()  # a worker's threads share its memory and its cores


@dataclass(frozen=True)
class BlockJob:
    """What a worker needs to take up the job. `key` names this very run of it."""

    key: str
    folder: Path
    backend: str
    placement: Placement
    options: Options
    pair: FilePair
    picks: tuple[int, ...] | None
    statistics: Statistics
    plan: Plan

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlockJob) and self.key == other.key


@lru_cache(maxsize=1)
def _output_for(work: BlockJob) -> Output:
    model = read_model(work.folder)
    engine = open_network(model, work.options.output or "", work.backend, work.placement)
    predictor = Predictor(model.compiled.measures(), model.record, engine, work.options)
    image = replace(open_input(predictor, work.pair.sources), picks=work.picks)
    output = Output(work.pair, journal=Journal(work.pair.target))
    output.job = Job(predictor, image, work.statistics, work.plan)
    output.sink = format_of(work.pair.target).FileSink(work.pair.target, output.job.layout())
    return output


def _do_block(block: Region, work: BlockJob) -> None:
    with _one_at_a_time:
        output = _output_for(work)
        output.write(block, output.job.start(block)())


def predict_on_cluster(
    address: str,
    folder: Path,
    model: StoredModel,
    predictor: Predictor,
    device: str,
    pairs: list[FilePair],
    console: Console,
) -> list[Output]:
    if not all(suffix_of(pair.target).endswith(".zarr") for pair in pairs):
        raise UsageError("--scheduler writes Zarr only, which many machines can write at once")
    with missing_extra("dask", "--scheduler"):
        from distributed import Client, KilledWorker, as_completed
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnetspecError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    outputs = [
        Output(FilePair(tuple(p.resolve() for p in t.sources), t.target.resolve())) for t in pairs
    ]
    with client:
        predictor.planner.least_blocks = 4 * len(client.nthreads())
        for output in outputs:
            with output.guarded():
                output.start(model, predictor, 1)
                job = output.job
                for remark in job.remarks():
                    console.note(str(remark))
                work = BlockJob(
                    uuid4().hex,
                    folder.resolve(),
                    predictor.engine.backend,
                    Placement(device, job.predictor.engine.precision),
                    replace(predictor.options, output=predictor.output),
                    output.pair,
                    job.image.picks,
                    job.statistics,
                    job.plan,
                )
                futures = client.map(_do_block, output.blocks, work=work, pure=False, retries=2)
                try:
                    for future in console.each(
                        "predicting", as_completed(futures, loop=client.loop), len(futures)
                    ):
                        future.result()
                except (KilledWorker, CancelledError) as error:
                    raise UnetspecError(
                        f"the cluster lost the job ({error}); run it again to resume"
                    ) from None
                finally:
                    client.cancel(futures)
            output.finish()
    return outputs
