"""Tables in partitions. A worker reads its own as it would any frame."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from fastols.batch import Batch
from fastols.distributed import partition
from fastols.given import Tabular
from fastols.model import Model
from fastols.parallel import Piece, Source
from fastols.recipe import Recipe
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.frames import Frame
from fastols.sources.tables.reader import Reader, Request
from fastols.state.total import Sum

# Given a partition's number and its frames, of pandas or Arrow, a task returns a pickled sum.
Task = Callable[[int, Iterable[Any]], bytes]


class Partitions(Reader):
    """Numbered partitions, which `read` brings to this process a few at a time."""

    start = 0  # the rows before them

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names = list(names)
        self.wanted: list[str] = []  # the columns of the last read

    @property
    def names(self) -> Sequence[str]:
        return self._names

    @abstractmethod
    def fetch(self, columns: list[str]) -> Iterable[tuple[int, Any]]:
        """Each frame in order, with the number of its partition."""

    def _sample(self, name: str) -> None:
        return None

    def _read(self, request: Request) -> Source[Chunk]:
        positions = request.positions(self.names, self.title) or [0]
        columns = self.wanted = [self.names[j] for j in dict.fromkeys(positions)]

        def runs() -> Iterator[list[Piece[Chunk]]]:
            start, first, current = self.start, 0, None
            for number, data in self.fetch(columns):
                first, current = first if number == current else 0, number
                if len(data):  # an empty frame's types are anyone's guess
                    yield frame_of(data, partition.title(number)).cut(request, start, first)
                start, first = start + len(data), first + len(data)

        return Source(runs)


class Engine(Partitions):
    @abstractmethod
    def reduce(self, columns: list[str], task: Task) -> Any:
        """Run the task where each partition lies, and merge the results in a fixed order."""

    def starts(self, column: str) -> dict[int, int]:
        """The rows before each partition, by a pass that counts one column where it lies."""

        def count(number: int, frames: Iterable[Any]) -> bytes:
            return partition.run(number, lambda: _Lengths({number: sum(map(len, frames))}))

        lengths = self.reduce([column], count) or {}
        return dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))


class _Lengths(dict[int, int]):
    merge = dict.update


def frame_of(data: Any, source: str) -> Frame:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Frame.of(data, source)
    return Frame(list(map(str, data.columns)), lambda j: data.iloc[:, j], len(data), source)


@dataclass
class PartitionedTable(Tabular):
    table: Engine

    def reduce(
        self, model: Model | Recipe, reducer: Callable[[Batch], Sum], *, drop: bool
    ) -> Sum | None:
        # Bound here, once: a partition alone could not tell which columns are factors.
        model = self.bind(model)
        # Reading an empty partition shows which columns the others need.
        empty = _Partition(self.table.names, 0, 0, [], {})
        empty.title = self.table.title
        local = Tabular(
            empty,
            weighted=self.weighted,
            required=self.required,
            clusters=self.clusters,
            threads=self.threads or 1,
            progress=False,
        )
        local.batches(model, drop=drop)
        columns = empty.wanted
        doubted = {name: seen for name, seen in self.table._doubted.items() if name in columns}
        starts = self.table.starts(columns[0]) if self.numbered else {}

        def task(number: int, frames: Iterable[Any]) -> bytes:
            start = starts.get(number, partition.nominal_start(number))
            given = replace(local, table=_Partition(columns, number, start, frames, doubted))
            return partition.run(number, partial(given.reduce, model, reducer, drop=drop))

        result: Sum | None = self.table.reduce(columns, task)
        return result


class _Partition(Partitions):
    def __init__(
        self,
        names: Sequence[str],
        number: int,
        start: int,
        frames: Iterable[Any],
        doubted: dict[str, bool],
    ) -> None:
        super().__init__(names)
        self._number, self._frames, self._doubted = number, frames, doubted
        self.title, self.start = partition.title(number), start

    def _type(self, name: str) -> pa.DataType:
        raise NotImplementedError  # only binding asks

    def fetch(self, columns: list[str]) -> Iterable[tuple[int, Any]]:
        return ((self._number, frame) for frame in self._frames)
