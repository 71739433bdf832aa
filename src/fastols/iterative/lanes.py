"""Summing a vector over a source on several threads, to bits that do not depend on their number.

A vector for each piece would cost more than the piece when columns are millions. So the pieces of
a run are dealt to a few lanes, each of which adds to its own vector in order. The shape of the
data alone decides how many.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np

from fastols.batch import Batch, Floats
from fastols.parallel import Piece, Source, stream

T = TypeVar("T")
Tag = tuple[int, int]  # the number of a piece in its source, and of a batch in that piece


class _Item(NamedTuple):
    lane: int | None
    tag: Tag
    batch: Batch


class Lanes:
    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self.width = 0  # of the data, once a sweep has shown it
        self.kept: dict[int, Floats] = {}  # between sweeps, since fresh pages are slow

    def sweep(
        self,
        source: Source[Batch],
        visit: Callable[[Tag, Batch, Floats], T],
        beside: Floats | None = None,
    ) -> tuple[Floats, dict[Tag, T]]:
        """The sum of what `visit` adds to two numbers for each column, and what it returns.

        Given values to lie `beside` them, only the first numbers are sums.
        """
        lanes: dict[int, Floats] = {}
        results: dict[Tag, T] = {}
        total = np.empty(0)

        def work(items: Iterable[_Item]) -> Floats | None:
            sums = lane = None
            for lane, tag, batch in items:
                sums = sums if lane is None else lanes.get(lane)
                if sums is None:
                    sums = self._blank(lane, len(batch.model.columns), beside)
                if lane is not None:
                    lanes[lane] = sums
                results[tag] = visit(tag, batch, sums)
            return sums if lane is None else None

        def add(sums: Floats | None) -> None:
            nonlocal total
            if sums is not None:
                sums = sums if beside is None else sums[:, 0]
                with np.errstate(over="ignore", invalid="ignore"):
                    total = np.add(total, sums, out=total) if len(total) else sums.copy()

        stream(Source(partial(self._deal, source)), work, add, self.threads)
        for lane in sorted(lanes):
            add(lanes.pop(lane))
        self.width = len(total)
        return total, dict(sorted(results.items()))

    def _blank(self, lane: int | None, width: int, beside: Floats | None) -> Floats:
        cells = None if lane is None else self.kept.get(lane)
        if cells is None or len(cells) != width:
            cells = np.empty((width, 2))
        if lane is not None:
            self.kept[lane] = cells
        cells.fill(0)
        if beside is not None:
            cells[: len(beside), 1] = beside[:width]
        return cells

    def _deal(self, source: Source[Batch]) -> Iterator[Iterable[Piece[_Item]]]:
        numbers = count()
        for run in source.runs():
            numbered = ((next(numbers), piece) for piece in run)
            if isinstance(run, list):
                pieces = list(numbered)
                lanes = self._count(len(pieces))
                yield [_lane(lane, pieces[lane::lanes]) for lane in range(lanes)]
            else:
                # A table's pieces come one at a time, and its columns are few.
                yield (_lane(None, [piece]) for piece in numbered)

    def _count(self, pieces: int) -> int:
        """A power of two that leaves each lane about sixteen values for each of its columns."""
        affordable = pieces * 2**17 // self.width if self.width else 2
        return min(pieces, 1 << min(max(affordable.bit_length() - 1, 1), 6))


def _lane(lane: int | None, pieces: list[tuple[int, Piece[Batch]]]) -> Piece[_Item]:
    def load() -> Iterator[_Item]:
        for number, piece in pieces:
            for part, batch in enumerate(piece.load()):
                yield _Item(lane, (number, part), batch)

    return Piece(load, 0)
