"""What the readers share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Self, TypeVar

import pyarrow as pa

from fastols.batch import Place, parts_of
from fastols.parallel import Piece, Source
from fastols.sources.tables.base import Chunk, DataFile
from fastols.sources.tables.columns import find, is_text, unique_positions
from fastols.sources.tables.spelling import refuse_numbers

T = TypeVar("T")


class Request:
    """The columns to read, and what for."""

    def __init__(
        self,
        numbers: Sequence[str] = (),
        labels: Sequence[str] = (),
        keep: Collection[str] = (),
        skip_empty: bool = False,
        apart: bool = False,  # whether no chunk may span two files
    ) -> None:
        self.numbers, self.labels, self.keep = numbers, labels, keep
        self.skip_empty, self.apart = skip_empty, apart
        self.names = list(dict.fromkeys([*numbers, *labels, *keep]))
        # Up to 16 MB: a half or a quarter of that measured slower, from the Python on each.
        # Wide chunks may be larger, since each also pays for a check of width³/3.
        width = len(self.names) + 1
        self.chunk_rows = min(max(2**21 // width, min(16 * width, 2**13)), 2**17)

    def positions(self, names: Sequence[str], where: str) -> list[int]:
        known, asked = unique_positions(names), self.names
        return [known[n] if n in known else find(names, n, where, asked) for n in asked]


class Reader(ABC):
    """A `Table`, given its names, the type of each, and its chunks."""

    once = False
    tracked = False  # whether a ledger chose its files
    title = "the table"
    remedy = "Convert the column's type"

    def __init__(self) -> None:
        self._doubted: dict[str, bool] = {}  # text to watch, and whether its start has been seen

    @property
    def files(self) -> Sequence[DataFile]:
        return []

    def only(self, files: Iterable[DataFile]) -> Self:
        return self

    @property
    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def _type(self, name: str) -> pa.DataType: ...

    @abstractmethod
    def _read(self, request: Request) -> Source[Chunk]: ...

    @abstractmethod
    def _sample(self, name: str) -> tuple[pa.Array, Place] | None:
        """The first rows of a text column, if they can be had cheaply and without using them up."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return unique_positions(self.names)

    def resolve(self, name: str) -> str:
        return name if name in self._positions else self.names[find(self.names, name, self.title)]

    def holds_labels(self, name: str) -> bool:
        kind = self._type(column := self.resolve(name))
        if not is_text(kind):
            return isinstance(kind, pa.DictionaryType)
        sample = self._sample(column)
        if sample is None or refuse_numbers(name, *sample, self.remedy) < 2:
            self._doubted[column] = sample is not None
        return True

    def read(
        self,
        numbers: Sequence[str],
        labels: Sequence[str] = (),
        keep: Collection[str] = (),
        *,
        skip_empty: bool = False,
        grouped: bool = False,
    ) -> Source[Chunk]:
        source = self._read(Request(numbers, labels, keep, skip_empty, grouped and self.tracked))
        if self._doubted and (names := [n for n in labels if self.resolve(n) in self._doubted]):
            return source.map(partial(self._watch, {name: self.resolve(name) for name in names}))
        return source

    def _watch(self, names: dict[str, str], chunk: Chunk) -> Chunk:
        row = 0
        for place, rows in parts_of(chunk.place, chunk.rows):
            for name, column in names.items():
                values = chunk.columns[name].slice(row, rows)
                if is_text(getattr(values.type, "value_type", values.type)):
                    # Sorted labels may have a stretch of numerals, so later rows need more proof.
                    least = 20 if chunk.place.start + row or self._doubted[column] else 1
                    refuse_numbers(name, values, place, self.remedy, least)
            row += rows
        return chunk


def bundles(items: Iterable[tuple[T, int]], rows: int, most: int) -> Iterator[list[T]]:
    """Group neighbours, given with their rows, into up to `rows` rows or `most` items."""
    bundle: list[T] = []
    total = 0
    for item, size in items:
        if bundle and (total + size > rows or len(bundle) == most):
            yield bundle
            bundle, total = [], 0
        bundle.append(item)
        total += size
    if bundle:
        yield bundle


def join(pieces: Iterable[Piece[Chunk]], rows: int) -> Iterable[Piece[Chunk]]:
    """Let small pieces share one trip to a thread."""

    def load(bundle: list[Piece[Chunk]]) -> Iterator[Chunk]:
        for piece in bundle:
            yield from piece.load()

    return listed_if_lone(
        Piece(partial(load, bundle), sum(piece.rows for piece in bundle))
        for bundle in bundles(((piece, piece.rows) for piece in pieces), rows, 32)
    )


def listed_if_lone(items: Iterator[T]) -> Iterable[T]:
    """The same items; as a list if there is at most one, which is not worth starting threads."""
    first = list(islice(items, 2))
    return first if len(first) < 2 else chain(iter(first), items)


def ready(chunk: Chunk) -> Piece[Chunk]:
    return Piece(lambda: [chunk], chunk.rows)
