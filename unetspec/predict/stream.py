"""Predicts files: one thread reads, one computes and one writes, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import count, takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from unetspec.ahead import ahead
from unetspec.console import Console
from unetspec.data.stored import Array, Region
from unetspec.predict.output import Output, remarks
from unetspec.predict.predictor import Predictor
from unetspec.predict.targets import Task
from unetspec.store.folder import StoredModel


class Piece(NamedTuple):
    """A block with its tiles; with neither, the end of a file."""

    output: Output
    block: Region | None = None
    tiles: Array | None = None


def predict_files(
    model: StoredModel, predictor: Predictor, tasks: Sequence[Task], console: Console
) -> list[Output]:
    outputs = [Output(task) for task in tasks]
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
            for group in takewhile(bool, read):
                assert group is not None
                scores = _compute(group, predictor)
                bar.update(written.result() if written else 0)
                written = writer.submit(_write, group, scores)
            bar.update(written.result() if written else 0)
    finally:
        for output in outputs:
            if output.sink:
                output.sink.abandon()
    return outputs


def _pieces(
    outputs: list[Output], model: StoredModel, predictor: Predictor, console: Console
) -> Iterator[Piece]:
    said: set[str] = set()
    for output in outputs:
        with output.guarded():
            output.start(model, predictor, len(outputs))
            plan = output.job.plan
            for remark in set(remarks(output.job)) - said:
                said.add(remark)
                console.note(remark)
            if len(output.blocks) < plan.count:
                console.note(
                    f"resuming {output.task.target}: {len(output.blocks)} of "
                    f"{plan.count} blocks are left"
                )
            for block in output.blocks:
                if not output.error:
                    yield Piece(output, block, output.job.read(block))
        yield Piece(output)


def _batches(pieces: Iterable[Piece], most_pixels: int) -> Iterator[list[Piece]]:
    """Neighbours with small exact tiles of one size go through the network together."""
    group: list[Piece] = []
    shape, pixels = None, 0
    for piece in pieces:
        if piece.tiles is not None:
            own = piece.tiles.shape[1:] if piece.output.job.plan.exact else None
            size = prod(piece.tiles.shape[:-1])
            if pixels and (own is None or own != shape or pixels + size > most_pixels):
                yield group
                group, pixels = [], 0
            shape, pixels = own, pixels + size
        group.append(piece)
        if 2 * pixels > most_pixels:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def _compute(group: list[Piece], predictor: Predictor) -> list[Array | None]:
    batch = [piece.tiles for piece in group if piece.tiles is not None]
    parts: list[Array] = []
    if batch[1:]:
        with suppress(MemoryError):
            parts = np.split(
                predictor.run(np.concatenate(batch)), np.cumsum(list(map(len, batch[:-1])))
            )
    results: list[Array | None] = []
    for output, block, tiles in group:
        results.append(None)
        if block and tiles is not None:
            run = partial(_already, parts.pop(0)) if parts else None
            with output.guarded():
                results[-1] = None if output.error else output.job.scores(block, tiles, run)
    return results


def _already(values: Array, tiles: Array) -> Array:
    return values


def _write(group: list[Piece], scores: list[Array | None]) -> float:
    """Returns how many files' worth it has done."""
    done = 0.0
    for (output, block, _), values in zip(group, scores, strict=True):
        if block is None:
            output.finish()
        elif values is not None:
            done += 1 / len(output.blocks)
            with output.guarded():
                output.write(block, values)
    return done
