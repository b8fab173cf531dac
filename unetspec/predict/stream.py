"""Predicts files: one thread reads, one computes and one writes, a block at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import accumulate, count, pairwise, takewhile
from math import prod
from time import perf_counter
from typing import NamedTuple

from unetspec.ahead import ahead
from unetspec.console import Console, Remark
from unetspec.data.image import extent
from unetspec.engines.base import RunFailed
from unetspec.pipeline.arrays import Array, Region, Tensor
from unetspec.predict.output import Output
from unetspec.predict.predictor import Predictor
from unetspec.predict.targets import FilePair
from unetspec.store.folder import StoredModel

TRIAL_SECONDS = 10.0  # after which the pace of a job is known

Started = Callable[[], Array]  # waits for a block's result


class Piece(NamedTuple):
    """A block of a file; without one, the end of that file."""

    output: Output
    block: Region | None = None
    tiles: Tensor | None = None  # None if they did not fit, and are to be read in parts


def predict_files(
    model: StoredModel, predictor: Predictor, pairs: Sequence[FilePair], console: Console
) -> list[Output]:
    outputs = [Output(pair) for pair in pairs]
    pieces = _pieces(outputs, model, predictor, console)
    groups = _batches(pieces, predictor.planner.costs.batch_pixels)
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    try:
        with (
            console.bar("predicting", len(outputs) * 1.000001, bar_format=layout, delay=1) as bar,
            predictor.memory_scope(is_long=True),
            ThreadPoolExecutor(1) as writer,
            closing(ahead(lambda _: next(groups, None), count())) as read,
        ):
            written: Future[float] | None = None
            start, done = perf_counter(), 0.0
            for group in takewhile(bool, read):
                assert group is not None
                started = _compute(group)
                if written:
                    bar.update(share := written.result())
                    done += share
                written = writer.submit(_write, group, started)
                if done and (seconds := perf_counter() - start) > TRIAL_SECONDS:
                    predictor.engine.expect(seconds * (len(outputs) - done) / done)
            bar.update(written.result() if written else 0)
    finally:
        for output in outputs:
            if output.sink:
                output.sink.abandon()
    return outputs


def _pieces(
    outputs: list[Output], model: StoredModel, predictor: Predictor, console: Console
) -> Iterator[Piece]:
    said: set[Remark] = set()
    for output in outputs:
        with output.guarded():
            output.start(model, predictor, len(outputs))
            plan = output.job.plan
            for remark in set(output.job.remarks()) - said:
                said.add(remark)
                console.note(str(remark))
            if len(output.blocks) < plan.count:
                console.note(
                    f"resuming {output.pair.target}: {len(output.blocks)} of "
                    f"{plan.count} blocks are left"
                )
            for block in output.blocks:
                if not output.error:
                    tiles = None
                    with suppress(RunFailed):
                        tiles = output.job.read(block)
                    yield Piece(output, block, tiles)
        yield Piece(output)


def _batches(pieces: Iterable[Piece], most_pixels: int) -> Iterator[list[Piece]]:
    """Neighbours with small exact tiles of one size go through the network together."""
    group: list[Piece] = []
    kind, pixels = None, 0
    for piece in pieces:
        if piece.block is not None:
            job, own = piece.output.job, None
            if job.plan.exact and piece.tiles is not None:
                own = (job.predictor, tuple(piece.tiles.shape[1:]))
            size = prod(extent(job.plan.reach(piece.block)))
            if pixels and (own is None or own != kind or pixels + size > most_pixels):
                yield group
                group, pixels = [], 0
            kind, pixels = own, pixels + size
        group.append(piece)
        if 2 * pixels > most_pixels:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def _compute(group: list[Piece]) -> list[Started | None]:
    parts = _run_together([piece for piece in group if piece.tiles is not None])
    started: list[Started | None] = []
    for output, block, tiles in group:
        started.append(None)
        run = partial(_already, parts.pop(0)) if parts and tiles is not None else None
        if block and not output.error:
            with output.guarded():
                started[-1] = output.job.start(block, tiles, run)
    return started


def _run_together(pieces: list[Piece]) -> list[Tensor]:
    """Each piece's part of one pass over them all. Empty if they must run one by one."""
    if len(pieces) < 2:
        return []
    predictor, batch = pieces[0].output.job.predictor, [piece.tiles for piece in pieces]
    with suppress(RunFailed), predictor.engine.running():
        values = predictor.run(predictor.engine.xp.concat(batch, 0))
        ends = accumulate((tiles.shape[0] for tiles in batch if tiles is not None), initial=0)
        return [values[start:stop] for start, stop in pairwise(ends)]
    return []


def _already(values: Tensor, tiles: Tensor) -> Tensor:
    return values


def _write(group: list[Piece], started: list[Started | None]) -> float:
    """Returns how many files' worth it has done."""
    done = 0.0
    for (output, block, _), wait in zip(group, started, strict=True):
        if block is None:
            output.finish()
        elif wait is not None:
            done += 1 / len(output.blocks)
            with output.guarded():
                output.write(block, wait())
    return done
