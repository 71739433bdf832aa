"""Iterables of frames."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fastols.batch import Place
from fastols.parallel import Piece, Source
from fastols.sources.tables.base import Chunk, NoChunks
from fastols.sources.tables.frames import Frame, Stream, not_a_table, open_frame, spent
from fastols.sources.tables.pile import Pile, start_pile
from fastols.sources.tables.reader import Reader, Request, ready


def open_frames(data: Any) -> Reader:
    if frame := open_frame(data):
        return frame
    if callable(data) or (isinstance(data, Iterable) and not isinstance(data, bytes | np.ndarray)):
        if hasattr(data, "read") or hasattr(data, "iloc"):
            raise not_a_table("data", data)
        return Frames(data)
    raise not_a_table("data", data)


class Frames(Reader):
    """An iterable of frames, or a function that returns one."""

    title = "chunk 0"

    def __init__(self, data: Any) -> None:
        super().__init__()
        self._data = data
        self.once = isinstance(data, Iterator)
        self._started: Iterator[tuple[int, Any]] | None = None
        self._drawn = False
        self._last: Iterator[Any] | None = None

    def _draw(self) -> Iterator[tuple[int, Any]]:
        """Each frame, not yet opened, with its number."""
        if self._drawn and self.once:
            raise spent()
        data = self._data
        if callable(data) and not isinstance(data, Iterable):
            data = data()
            if data is self._last is not None:
                raise spent()
            self._last = data if isinstance(data, Iterator) else None
        self._drawn = True
        if frame := open_frame(data):
            return enumerate([frame])
        if isinstance(data, str) or not isinstance(data, Iterable):
            raise not_a_table("what the function returned", data)
        return enumerate(data)

    @cached_property
    def _first(self) -> Frame | Stream:
        """The first frame with rows, as an empty one may have no types. `read` gets it too."""
        items, first = self._draw(), None
        for number, item in items:
            frame = _open(number, item)
            first = (number, frame) if frame.names or first is None else first
            if frame.names and not (isinstance(frame, Frame) and frame.is_empty()):
                break
        if first is None:
            raise NoChunks("there are no rows: the iterable of frames is empty, or was used up")
        self._started = chain([first], items)
        return first[1]

    @property
    def names(self) -> Sequence[str]:
        return self._first.names

    def _type(self, name: str) -> pa.DataType:
        return self._first._type(name)

    def _sample(self, name: str) -> tuple[pa.Array, Place] | None:
        return self._first._sample(name)

    def _read(self, request: Request) -> Source[Chunk]:
        return Source(partial(self._runs, request), once=self.once)

    def _runs(self, request: Request) -> Iterator[Iterable[Piece[Chunk]]]:
        """A large frame is a run of its own, and so is a pile of small ones.

        So is the first, which only the first pass finds open: every pass must make the same cuts.
        """
        items, self._started = self._started or self._draw(), None
        pile: Pile | None = None
        rows = 0

        def count(piece: Piece[Chunk]) -> Piece[Chunk]:
            nonlocal rows
            rows += piece.rows
            return piece

        for number, item in items:
            if pile and pile.add(item):
                continue
            frame = _open(number, item)
            if isinstance(frame, Frame) and frame.is_empty():
                if pile:
                    pile.skip()
                continue
            if pile:
                if pile.add(frame):  # a pile that converts takes its frames opened
                    continue
                yield [count(ready(pile.chunk(number, rows)))]
            pile = start_pile(request, item, frame) if rows and isinstance(frame, Frame) else None
            if isinstance(frame, Stream):
                yield from (map(count, run) for run in frame.runs(request, rows))
            elif not pile:
                yield list(map(count, frame.cut(request, rows, 0)))
        if pile:
            yield [ready(pile.chunk(number + 1, rows))]


def _open(number: int, item: Any) -> Frame | Stream:
    if isinstance(item, Frame | Stream):
        return item
    if not (frame := open_frame(item, f"chunk {number}")):
        raise not_a_table(f"chunk {number}", item)
    return frame
