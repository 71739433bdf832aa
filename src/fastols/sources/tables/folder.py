"""A table made of files, with their partition keys as columns."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from fastols.batch import Place, parts_of
from fastols.errors import DataError
from fastols.machine import default_threads
from fastols.parallel import Piece, Source, ahead
from fastols.sources.tables.base import Chunk, DataFile
from fastols.sources.tables.columns import fold, from_numpy, from_strings, without
from fastols.sources.tables.files import File
from fastols.sources.tables.joining import (
    HANDFUL,
    HANDFUL_BYTES,
    Placed,
    alike,
    chunk_of,
    starting,
)
from fastols.sources.tables.reader import Reader, Request, bundles, listed_if_lone, ready

T = TypeVar("T")

_DECODED = 2**25  # bytes from a handful of files, whose stored size says little of that


class Folder(Reader):
    def __init__(self, files: list[File], threads: int | None) -> None:
        super().__init__()
        self._listed = self._files = files  # all of them decide the columns and their types
        self._threads = threads
        self._key_values: dict[str, pa.Array] = {}
        self.title = files[0].name

    @property
    def _all_cores(self) -> bool:
        """Whether Arrow may use its own threads, whose number is not ours to set."""
        return (self._threads or default_threads()) >= int(pa.cpu_count())

    @property
    def files(self) -> Sequence[File]:
        return self._files

    def only(self, files: Iterable[DataFile]) -> Self:
        paths = {file.path for file in files}
        table = copy.copy(self)
        table._files = [file for file in self._files if file.path in paths]
        table.tracked = True
        return table

    @property
    @abstractmethod
    def _stored(self) -> Sequence[str]:
        """The names in the first file."""

    @abstractmethod
    def _stored_type(self, name: str) -> pa.DataType: ...

    @abstractmethod
    def _stored_sample(self, name: str) -> tuple[pa.Array, Place] | None: ...

    @abstractmethod
    def _read_stored(self, request: Request) -> Source[Chunk]: ...

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key in self._listed[0].keys if fold(key) not in map(fold, self._stored)]

    @cached_property
    def names(self) -> Sequence[str]:
        return [*self._stored, *self._keys]

    def _type(self, name: str) -> pa.DataType:
        return self._key(name).type if name in self._keys else self._stored_type(name)

    def _sample(self, name: str) -> tuple[pa.Array, Place] | None:
        if name in self._keys:
            return self._key(name), Place(0, "the list of files", 1, "entry")
        return self._stored_sample(name)

    def _key(self, name: str) -> pa.Array:
        """A partition key's value for each listed file."""
        if name not in self._key_values:
            self._key_values[name] = self._parse_key(name)
        return self._key_values[name]

    def _parse_key(self, name: str) -> pa.Array:
        for file in self._listed:
            if name not in file.keys:
                raise DataError(f"{file.name} is not in a folder {name}=..., as {self.title} is")
        text = from_strings(file.keys[name] for file in self._listed)
        text = without(text, from_strings(["", "__HIVE_DEFAULT_PARTITION__"]))
        for kind in pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us"), pa.bool_():
            with suppress(pa.ArrowInvalid):
                if len((typed := text.cast(kind)).unique()) == len(text.unique()):
                    return typed
        return text

    def _read(self, request: Request) -> Source[Chunk]:
        if not self._keys:
            return self._read_stored(request)
        found = {name: self.resolve(name) for name in request.names}
        keys = {name: self._key(column) for name, column in found.items() if column in self._keys}
        number = {file.name: j for j, file in enumerate(self._listed)}

        def complete(chunk: Chunk) -> Chunk:
            parts = [(number[p.source], rows) for p, rows in parts_of(chunk.place, chunk.rows)]
            for name, values in keys.items():
                chunk.columns[name] = _repeated(values, parts)
            return chunk

        def stored(names: Iterable[str]) -> list[str]:
            return [name for name in names if name not in keys]

        numbers, labels, keep = map(stored, (request.numbers, request.labels, request.keep))
        rest = Request(numbers, labels, keep, request.skip_empty, request.apart)
        return self._read_stored(rest).map(complete)

    def _pieces(
        self,
        request: Request,
        fetch: Callable[[list[File]], Iterable[T]],
        decode: Callable[[T, int], pa.Table | None],
        cut: Callable[[File, int], Iterable[Piece[Chunk]]],
    ) -> Iterator[Piece[Chunk]]:
        """Small files decoded whole and joined, and the others cut into pieces.

        `fetch` makes a handful of files ready for `decode`, which is told the most rows that it may
        hold, and can decline. `cut` is told the rows that came before.
        """

        def attempt(files: list[File]) -> list[Chunk | File]:
            done: list[Chunk | File] = []
            tables: list[Placed] = []
            room, held = 2 * request.chunk_rows, 0
            for file, fetched in zip(files, fetch(files), strict=True):
                if (table := decode(fetched, room if held < _DECODED else 0)) is None:
                    done += [*finish(tables), file]
                    tables.clear()
                else:
                    tables.append((table, Place(0, file.name)))
                    room, held = room - table.num_rows, held + table.get_total_buffer_size()
            return [*done, *finish(tables)]

        def finish(tables: list[Placed]) -> Iterator[Chunk | File]:
            for table, place in alike(tables, request):
                if chunk := chunk_of(table, place, request):
                    yield chunk
                else:
                    yield from (File(part.source) for part, _ in parts_of(place, len(table)))

        start = 0
        for small, files in groupby(self._files, attrgetter("small")):
            items: Iterable[Chunk | File] = files
            if small and request.names:
                handfuls = bundles(((file, file.size) for file in files), HANDFUL_BYTES, HANDFUL)
                items = chain.from_iterable(ahead(attempt, listed_if_lone(handfuls), self._threads))
            for item in items:
                if isinstance(item, Chunk):
                    yield ready(starting(item, start))
                    start += item.rows
                    continue
                for piece in cut(item, start):
                    yield piece
                    start += piece.rows


def _repeated(values: pa.Array, parts: list[tuple[int, int]]) -> pa.Array:
    """For each part, given as a position and a count, that value so many times."""
    if len(parts) == 1:
        return pa.repeat(values[parts[0][0]], parts[0][1])
    return values.take(from_numpy(np.repeat(*np.transpose(parts))))
