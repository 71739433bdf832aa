"""One chunk from several small frames, as a chunk costs some Python however few its rows.

`_Converted` takes any frames. The other piles are many times as fast, for frames in which no column
needs looking for or converting.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from fastols.batch import Array, Joined
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import from_numpy, is_text, unique_positions
from fastols.sources.tables.frames import Frame, is_view, quiet_context
from fastols.sources.tables.joining import is_sorted_text
from fastols.sources.tables.queries import is_a
from fastols.sources.tables.reader import Request

_SMALL = 2**11  # rows, which take about as long to copy as to treat as a chunk of their own
_ROWS, _BYTES = 2**14, 2**24  # of a pile, whichever comes first
_TENSOR_TYPES = (pa.float64(), pa.float32(), pa.int64(), pa.int32())


class Pile(ABC):
    """Consecutive small frames like the first. They are copies, as their source may refill them."""

    def __init__(self, request: Request, first: Any) -> None:
        self._request, self._names, self._type = request, request.names, type(first)
        self._starts: list[int] = []
        self._rows = 0
        self._most = min(_ROWS, _BYTES // (8 * len(self._names) + 1))  # at which it is full

    @abstractmethod
    def add(self, data: Any) -> bool:
        """Add a frame, unless it is large, empty or unlike the others, or the pile is full."""

    @abstractmethod
    def _columns(self) -> list[pa.Array]: ...

    def skip(self) -> None:
        """Count a frame that has no rows."""
        self._starts.append(self._rows)

    def chunk(self, stop: int, start: int) -> Chunk:
        """Of the frames up to number `stop`, which have `start` rows before them."""
        place = Joined.chunks(stop - len(self._starts), self._starts, start)
        return Chunk(dict(zip(self._names, self._columns(), strict=True)), self._rows, place)

    def _counted(self, rows: int) -> bool:
        self._starts.append(self._rows)
        self._rows += rows
        return True


def start_pile(request: Request, data: Any, frame: Frame) -> Pile | None:
    """A pile of one frame, if it is small. `frame` is `data` opened."""
    kinds: list[type[Pile]] = []
    if type(data) is dict:
        kinds = [_Arrays]
    elif isinstance(data, pa.RecordBatch | pa.Table):
        kinds = [_Tensors, _Batches]
    elif is_a(data, "pandas", "DataFrame"):
        kinds = [_Pandas]
    elif is_a(data, "polars", "DataFrame"):
        kinds = [_Polars]
    spelt_so = request.names and unique_positions(frame.names).keys() >= set(request.names)
    for kind in kinds if spelt_so else ():
        if (pile := kind(request, data)).add(data):
            return pile
    pile = _Converted(request, frame)
    return pile if pile.add(frame) else None


class _Arrays(Pile):
    """Dicts of NumPy's numbers, as the bytes of each column."""

    def __init__(self, request: Request, first: Any) -> None:
        super().__init__(request, first)
        self._parts: list[list[bytes]] = []
        self._dtypes: list[np.dtype[Any]] = []

    def add(self, data: Any) -> bool:
        return type(data) is self._type and self._add_columns(list(map(data.get, self._names)))

    def _add_columns(self, columns: list[Any]) -> bool:
        shape: tuple[int, ...] = getattr(columns[0], "shape", ())
        if len(shape) != 1 or not 0 < shape[0] <= _SMALL or self._rows >= self._most:
            return False
        dtypes, parts = [], []
        for column in columns:
            if type(column) is not np.ndarray or column.shape != shape:
                return False
            dtypes.append(column.dtype)
            parts.append(column.tobytes())
        if dtypes != self._dtypes and (self._rows or any(d.kind not in "fiu" for d in dtypes)):
            return False
        self._dtypes = dtypes
        self._parts.append(parts)
        return self._counted(shape[0])

    def _columns(self) -> list[pa.Array]:
        joined = map(b"".join, zip(*self._parts, strict=True))
        return list(map(from_numpy, map(np.frombuffer, joined, self._dtypes)))


class _Polars(_Arrays):
    def add(self, data: Any) -> bool:
        if type(data) is not self._type or data.height > _SMALL:
            return False
        if not set(self._names).issubset(data.columns):
            return False
        columns = list(map(data.get_column, self._names))
        plain = all(column.dtype.is_float() and not column.null_count() for column in columns)
        return plain and self._add_columns([column.to_numpy() for column in columns])


class _Matrices(Pile):
    """Frames whose library gives them as one matrix sooner than it gives their columns."""

    _positions: list[int]  # of the columns asked for
    _matrix: Array

    def _add_matrix(self, matrix: Array) -> bool:
        if not (start := self._rows):
            self._matrix = np.empty((self._most + _SMALL, matrix.shape[1]), matrix.dtype, "F")
        elif start >= self._most or matrix.dtype != self._matrix.dtype:
            return False
        self._matrix[start : start + len(matrix)] = matrix
        return self._counted(len(matrix))

    def _columns(self) -> list[pa.Array]:
        return [from_numpy(self._matrix[: self._rows, j]) for j in self._positions]


class _Pandas(_Matrices):
    def __init__(self, request: Request, first: Any) -> None:
        super().__init__(request, first)
        known = unique_positions(list(map(str, first.columns)))
        self._kept = sorted(self._names, key=known.__getitem__)  # the matrix's columns
        self._positions = request.positions(self._kept, "")
        self._quietly = quiet_context().run
        self._learn(first.columns)

    def _learn(self, header: Any) -> None:
        """Find the columns to take, which are none if they need looking for or are too few."""
        # The array behind an index of text compares four times as fast as the index.
        self._by_values = hasattr(header.values, "equals")
        self._header = header.values if self._by_values else header
        known = unique_positions(names := list(map(str, header.tolist())))
        serves = known.keys() >= set(self._kept) and len(names) <= 4 * len(self._kept)
        self._taken = [known[name] for name in self._kept] if serves else []
        self._whole = names == self._kept

    def add(self, data: Any) -> bool:
        if not (type(data) is self._type and 0 < len(data) <= _SMALL):
            return False
        if not self._header.equals(data.columns.values if self._by_values else data.columns):
            self._learn(data.columns)
        if not self._taken:
            return False
        if not is_view(matrix := self._quietly(data.to_numpy)):
            dtypes = set(data.dtypes.to_numpy()[self._taken])
            if matrix.dtype.kind not in "fiu" or dtypes != {matrix.dtype}:  # it converted them
                return False
        return self._add_matrix(matrix if self._whole else matrix.T.take(self._taken, 0).T)


class _Tensors(_Matrices):
    """Arrow columns of one type and with no nulls."""

    def __init__(self, request: Request, first: Any) -> None:
        super().__init__(request, first)
        used = _used(first, self._names).schema
        self._positions = request.positions(used.names, "")
        kind, *others = set(used.types)
        self._schema = first.schema if kind in _TENSOR_TYPES and not others else None

    def add(self, data: Any) -> bool:
        if not (batches := _batches_like(data, self._schema, self._names)) or len(batches) > 1:
            return False
        try:
            return self._add_matrix(np.asarray(batches[0].to_tensor(row_major=False)))
        except pa.ArrowTypeError:  # it has nulls
            return False


class _Copies(Pile):
    """Arrow batches of any types."""

    def __init__(self, request: Request, first: Any) -> None:
        super().__init__(request, first)
        self._parts: list[pa.RecordBatch] = []
        self._bytes = 0

    def _add_batches(self, batches: list[pa.RecordBatch]) -> bool:
        if not batches or self._rows >= self._most or self._bytes >= _BYTES:
            return False
        self._parts.append(copy := pa.concat_batches(batches))
        self._bytes += copy.get_total_buffer_size()
        return self._counted(len(copy))

    def _columns(self) -> list[pa.Array]:
        return list(pa.concat_batches(self._parts).select(self._names).columns)


class _Batches(_Copies):
    def __init__(self, request: Request, first: Any) -> None:
        super().__init__(request, first)
        plain = all(map(_is_plain, _used(first, self._names).schema.types))
        self._schema = first.schema if plain else None

    def add(self, data: Any) -> bool:
        return self._add_batches(_batches_like(data, self._schema, self._names))


class _Converted(_Copies):
    _kind: object = None

    def add(self, data: Any) -> bool:
        if type(data) is not Frame or not (arrays := data.arrays(self._request, _SMALL)):
            return False
        if any(len(a.dictionary) > _SMALL for a in arrays if isinstance(a, pa.DictionaryArray)):
            return False
        batch = pa.RecordBatch.from_arrays(arrays := list(map(_detached, arrays)), self._names)
        kind = batch.schema, [a.dictionary for a in arrays if isinstance(a, pa.DictionaryArray)]
        self._kind = self._kind or kind
        return kind == self._kind and self._add_batches([batch])


def _used(data: pa.RecordBatch | pa.Table, names: list[str]) -> pa.RecordBatch | pa.Table:
    return data.select(names) if data.num_columns > len(names) else data


def _batches_like(data: Any, schema: pa.Schema | None, names: list[str]) -> list[pa.RecordBatch]:
    """The named columns, in any order, of a small Arrow frame with that schema; or else nothing."""
    if schema is None or not isinstance(data, (pa.RecordBatch, pa.Table)):
        return []
    if not (0 < len(data) <= _SMALL and data.schema.equals(schema)):
        return []
    used = _used(data, names)
    return list(used.to_batches()) if isinstance(used, pa.Table) else [used]


def _is_plain(kind: pa.DataType) -> bool:
    return pa.types.is_primitive(kind) or (is_text(kind) and kind != pa.string_view())


def _detached(array: pa.Array) -> pa.Array:
    """Without what concatenating would go on sharing: a dictionary, or the text behind views."""
    if not isinstance(array, pa.DictionaryArray):
        return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
    values, ordered = _detached(array.dictionary), array.type.ordered
    # Frames may each have categories of their own, which matter only if they declare an order.
    if not ordered or is_sorted_text(pa.chunked_array([array])):
        return values.take(array.indices)
    values = pa.concat_arrays([values])
    return pa.DictionaryArray.from_arrays(array.indices, values, ordered=True, safe=False)
