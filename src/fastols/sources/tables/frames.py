"""Frames in memory, and lazy queries."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import Context, copy_context
from functools import cached_property, partial
from itertools import chain, pairwise
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from fastols.batch import Array, Place
from fastols.errors import DataError, InputTypeError, counted
from fastols.parallel import Piece, Source
from fastols.sources.arrays import PIECE_BYTES, bounds
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import from_numpy, pandas_categoricals, with_order
from fastols.sources.tables.queries import Query, is_a, query_of
from fastols.sources.tables.reader import Reader, Request, bundles

_Column: TypeAlias = Array | pa.Array | pa.ChunkedArray

_SAMPLE = 2**16
_MANY = 8  # columns, which pandas takes as long to hand over as to say whether it has a matrix


def open_frame(data: Any, source: str = "") -> "Frame | Stream | None":
    if isinstance(data, pa.Table | pa.RecordBatch):
        return Frame.of(data, source)
    if is_a(data, "pandas", "DataFrame"):
        return _pandas_frame(data, source)
    if is_a(data, "polars", "DataFrame"):
        return Frame(
            data.columns, lambda j: pa.chunked_array(data.to_series(j)), data.height, source
        )
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return Frame(list(map(str, data)), list(data.values()).__getitem__, None, source)
    query = query_of(data)
    return query and Stream(query, source)


def _pandas_frame(data: Any, source: str) -> "Frame":
    keys = data.columns.tolist()  # any that is used is unique, and `iloc` is slower
    asked, matrix = 0, None

    def get(j: int) -> Any:
        nonlocal asked, matrix
        asked += 1
        if asked == _MANY and is_view(quiet_context().run(data.iloc[:1].to_numpy)):
            matrix = data.to_numpy()
        return data[keys[j]] if matrix is None else matrix[:, j]

    return Frame(list(map(str, keys)), get, len(data), source)


@np.errstate(invalid="ignore")
def quiet_context() -> Context:
    """In which to ask pandas for a matrix: it may cast an unused categorical's NaN to integers.

    NumPy keeps its error state in a context variable, which is slower to set than to enter.
    """
    return copy_context()


def is_view(matrix: Array) -> bool:
    """Whether `to_numpy` gave a pandas frame's own numbers, which it marks as read-only.

    It marks a lone column even if it had to convert it.
    """
    return not matrix.flags.writeable and matrix.dtype.kind in "fiu" and matrix.shape[1] > 1


def not_a_table(what: str, data: Any) -> InputTypeError:
    hint = "Pass the path of a file, a frame, a dict of columns, or an iterable of frames."
    if isinstance(data, str | PathLike):
        hint = "Pass paths as a list of their own, such as sorted(paths)."
    elif isinstance(data, np.ndarray | tuple):
        hint = "A formula needs named columns; for arrays, use fastols.fit."
    return InputTypeError(f"{what} is not a table, but {type(data).__name__}. {hint}")


class Frame(Reader):
    """Columns in memory. Each is converted only if it is used, and numbers are not copied."""

    def __init__(
        self,
        names: Sequence[str],
        get: Callable[[int], Any],
        rows: int | None,
        source: str,
        declared: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._names, self._get, self._rows = list(names), get, rows
        self._source, self._declared = source, set(declared)
        self._columns: dict[int, _Column] = {}
        self.title = source or self.title

    @classmethod
    def of(cls, table: pa.Table, source: str, declared: Iterable[str] = ()) -> "Frame":
        declared = pandas_categoricals(table.schema).union(declared)
        return cls(table.schema.names, table.column, len(table), source, declared)

    @property
    def names(self) -> Sequence[str]:
        return self._names

    def is_empty(self) -> bool:
        if self._rows is not None:
            return not self._rows
        columns = map(self._get, range(len(self._names)))
        return all(hasattr(column, "__len__") and not len(column) for column in columns)

    def _column(self, j: int) -> _Column:
        if j not in self._columns:
            values, name = self._get(j), self._names[j]
            if not isinstance(values, pa.Array | pa.ChunkedArray):
                if is_a(getattr(values, "dtype", None), "pandas", "CategoricalDtype"):
                    self._declared.add(name)
                values = _convert(values, f"{name!r} in {self.title}")
            if isinstance(values, pa.ChunkedArray) and values.num_chunks == 1:
                values = values.chunk(0)
            self._columns[j] = values
        return self._columns[j]

    def _type(self, name: str) -> pa.DataType:
        column = self._column(self._positions[name])
        return (from_numpy(column[:0]) if isinstance(column, np.ndarray) else column).type

    def _sample(self, name: str) -> tuple[pa.Array, Place]:
        column = _slice(self._column(self._positions[name]), 0, _SAMPLE)
        whole = column if isinstance(column, pa.Array) else column.combine_chunks()
        return whole, Place(0, self._source)

    def _read(self, request: Request) -> Source[Chunk]:
        run = self.cut(request, 0, 0)
        return Source(lambda: [run], sum(piece.rows for piece in run))

    def _select(self, request: Request) -> tuple[list[_Column], list[int], int]:
        """The columns, which of them have a declared order, and their rows."""
        positions = request.positions(self._names, self.title)
        columns = [self._column(j) for j in positions]
        ordered = [k for k, j in enumerate(positions) if self._names[j] in self._declared]
        rows = self._rows
        if rows is None:
            rows = len(columns[0] if columns else self._column(0) if self._names else ())
        for name, column in zip(request.names, columns, strict=True):
            if len(column) != rows:
                raise DataError(
                    f"in {self.title}, {request.names[0]!r} has {counted(rows, 'row')} "
                    f"but {name!r} has {len(column):,}"
                )
        return columns, ordered, rows

    def arrays(self, request: Request, most: int) -> list[pa.Array] | None:
        """The columns whole, if they have from one to `most` rows."""
        columns, ordered, rows = self._select(request)
        if not 0 < rows <= most:
            return None
        if len(aligned := _align([_slice(c, 0, rows) for c in columns], rows)) != 1:
            return None
        return [with_order(a, True) if j in ordered else a for j, a in enumerate(aligned[0][0])]

    def cut(self, request: Request, start: int, first: int) -> list[Piece[Chunk]]:
        columns, ordered, rows = self._select(request)

        def load(row: int, stop: int) -> Iterator[Chunk]:
            for arrays, size in _align([_slice(c, row, stop) for c in columns], stop - row):
                for j in ordered:
                    arrays[j] = with_order(arrays[j], True)
                place = Place(start + row, self._source, first + row)
                yield Chunk(dict(zip(request.names, arrays, strict=True)), size, place)
                row += size

        return [Piece(partial(load, a, b), b - a) for a, b in pairwise(_cuts(columns, rows))]


def _cuts(columns: list[_Column], rows: int) -> list[int]:
    # Larger than a small array's pieces, as each column of each piece costs some Python.
    least = min(rows // 8, PIECE_BYTES // (8 * len(columns) + 8))
    cuts = bounds(rows, len(columns), least=least)
    if len(cuts) > 2 and (chunks := columns and getattr(columns[0], "chunks", None)):
        # For the same reason, move a cut to the end of a chunk that is near.
        ends = np.cumsum([0, *map(len, chunks)])
        before = ends[np.searchsorted(ends, cuts, "right") - 1]
        cuts = np.where(cuts - before < cuts[1], before, cuts).tolist()
    return sorted(set(cuts))


def _convert(values: Any, what: str) -> _Column:
    """Strided numbers stay in NumPy, to be copied a piece at a time."""
    kind = type(values)  # asking a Polars series for what it lacks is slow
    if hasattr(kind, "iloc"):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        if is_a(values.dtype, "pandas", "SparseDtype"):
            values = values.to_dense()
    flat = not hasattr(kind, "ndim") or values.ndim == 1
    if isinstance(values, str) or not hasattr(values, "__len__") or not flat:
        raise InputTypeError(f"{what} must be a column, with one value for each row")
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu" and not np.ma.isMA(values):
        return from_numpy(values) if values.flags.c_contiguous else values
    try:
        if hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        if is_a(values, "pandas", "Categorical") and hasattr(values.categories, "left"):
            values = values.rename_categories(str)  # the intervals of pd.cut
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # Objects of several types, whose text shows whether they are labels.
        absent = ("None", "nan", "<NA>", "NaT")
        text = [v if isinstance(v, str) else None if str(v) in absent else str(v) for v in values]
        return pa.array(text, pa.string())
    except pa.ArrowNotImplementedError as error:
        raise InputTypeError(f"{what} holds neither numbers nor labels: {error}") from None


def _slice(column: _Column, start: int, stop: int) -> Any:
    if isinstance(column, np.ndarray):
        return from_numpy(column[start:stop])
    return column if stop - start == len(column) else column.slice(start, stop - start)


def _align(columns: list[Any], rows: int) -> list[tuple[list[pa.Array], int]]:
    """Plain arrays side by side, with their rows, from columns that may be chunked unevenly."""
    if all(isinstance(column, pa.Array) for column in columns):
        return [(columns, rows)]
    table = pa.Table.from_arrays(columns, [""] * len(columns))
    batches = table.to_batches()
    if len(batches) > 1 + rows // 2**14:  # copying costs less than many chunks do
        batches = table.combine_chunks().to_batches()
    return [(batch.columns, len(batch)) for batch in batches if len(batch)]


class Stream(Reader):
    """A query, which is run for each read, and for nothing else."""

    def __init__(self, query: Query, source: str) -> None:
        super().__init__()
        self._query, self._source, self.once = query, source, query.once
        self._spent = False
        self.title = source or self.title

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self._query.schema.names)

    def _type(self, name: str) -> pa.DataType:
        return self._query.schema.field(name).type

    def _sample(self, name: str) -> None:
        return None

    def _read(self, request: Request) -> Source[Chunk]:
        request.positions(self.names, self.title)
        return Source(partial(self.runs, request, 0), once=self.once)

    def runs(self, request: Request, start: int) -> Iterator[Iterable[Piece[Chunk]]]:
        if self._spent:
            raise spent()
        self._spent = self.once
        names = [self.names[j] for j in request.positions(self.names, self.title) or [0]]
        batches = self._query.run(list(dict.fromkeys(names)), request.chunk_rows)

        def cut() -> Iterator[list[Piece[Chunk]]]:
            row = 0
            # A reader may be fed by a generator that refills its buffers, so none is drawn ahead.
            sized = ((batch, len(batch)) for batch in batches)
            groups = (
                ([b] for b in batches) if self.once else bundles(sized, request.chunk_rows, 256)
            )
            for group in groups:
                table = pa.Table.from_batches(group)
                frame = Frame.of(table, self._source, self._query.declared)
                yield frame.cut(request, start + row, row)
                row += len(table)

        yield from cut() if self.once else [chain.from_iterable(cut())]


def spent() -> DataError:
    return DataError(
        "these frames can be read only once. Pass a list, or a function that makes them afresh."
    )
