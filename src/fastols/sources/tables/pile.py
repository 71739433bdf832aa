"""One chunk from several small frames, as a chunk costs some Python however few its rows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from fastols.batch import Joined
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import from_numpy, is_text, unique_positions
from fastols.sources.tables.frames import Frame, is_view, quiet_context
from fastols.sources.tables.joining import is_sorted_text
from fastols.sources.tables.queries import is_a
from fastols.sources.tables.reader import Request

_SMALL = 2**11  # rows, which take about as long to copy as to treat as a chunk of their own
_ROWS, _BYTES = 2**14, 2**24  # of a pile, whichever comes first
_MATRIX_TYPES = (pa.float64(), pa.float32(), pa.int64(), pa.int32())

# A frame's kind, which those that it joins must share; its rows; its bytes; and its columns, as a
# batch, as the bytes of each, or as a matrix. That alone is not yet a copy, and its kind ends with
# the position of each column asked for.
Copy: TypeAlias = tuple[list[Any], int, int, Any]


class Pile:
    """Consecutive small frames of one kind. They are copies, as their source may refill them."""

    def __init__(self, request: Request) -> None:
        self._request, self._names = request, request.names
        self._parts: Any = []  # or a matrix with room for them all
        self._starts: list[int] = []
        self._kind: list[Any] = []
        self.rows = self._bytes = self._number = 0
        self._copiers: dict[type, Callable[[Any], Copy | None]] = {}
        self._plain: pa.Schema | None = None  # the last that needed no conversion,
        self._uniform: list[Any] | None = None  # and its kind as a matrix, if it has one type
        self._header: Any = None  # the columns of the last pandas frame,
        self._positions: list[int] | None = None  # and those to take, if its matrix served
        self._quietly = quiet_context().run

    def suits(self, copy: Copy) -> bool:
        return self.rows < _ROWS and self._bytes < _BYTES and copy[0] == self._kind

    def add(self, number: int, copy: Copy) -> None:
        self._kind, rows, size, columns = copy
        if not (start := self.rows):
            self._number, self._starts = number, []
        if type(columns) is np.ndarray:
            if not start:
                room = min(_ROWS, _BYTES * rows // size) + _SMALL
                self._parts = np.empty((room, columns.shape[1]), columns.dtype, "F")
            self._parts[start : start + rows] = columns
        else:
            self._parts.append(columns)
        self._starts.append(start)
        self.rows += rows
        self._bytes += size

    def skip(self) -> None:
        """Count a frame that has no rows."""
        if self.rows:
            self._starts.append(self.rows)

    def take(self, start: int) -> Chunk:
        """Empty the pile into a chunk, which has `start` rows before it."""
        parts, rows = self._parts, self.rows
        self._parts, self.rows, self._bytes = [], 0, 0
        if isinstance(parts, np.ndarray):
            arrays = [from_numpy(parts[:rows, j]) for j in self._kind[-1]]
        elif isinstance(parts[0], pa.RecordBatch):
            arrays = pa.concat_batches(parts).select(self._names).columns
        else:
            joined = map(b"".join, zip(*parts, strict=True))
            arrays = list(map(from_numpy, map(np.frombuffer, joined, self._kind[1])))
        place = Joined.chunks(self._number, self._starts, start)
        return Chunk(dict(zip(self._names, arrays, strict=True)), rows, place)

    def copy(self, frame: Frame) -> Copy | None:
        """A copy of any frame, if it is small."""
        if not (arrays := frame.arrays(self._request, _SMALL)):
            return None
        if any(len(a.dictionary) > _SMALL for a in arrays if isinstance(a, pa.DictionaryArray)):
            return None
        arrays = list(map(_detached, arrays))
        batch = pa.concat_batches([pa.RecordBatch.from_arrays(arrays, self._names)])
        orders = [a.dictionary for a in arrays if isinstance(a, pa.DictionaryArray)]
        return ["arrow", batch.schema, orders], len(batch), batch.get_total_buffer_size(), batch

    def copy_plain(self, data: Any) -> Copy | None:
        """The same, many times sooner, where no column needs looking for or converting."""
        if (copier := self._copiers.get(type(data))) is None:
            copier = self._copiers[type(data)] = self._copier(data)
        try:
            return copier(data)
        except KeyError:
            return None

    def _copier(self, data: Any) -> Callable[[Any], Copy | None]:
        if type(data) is dict:
            return lambda data: self._copy_arrays([data[name] for name in self._names])
        if isinstance(data, pa.RecordBatch | pa.Table):
            return self._copy_arrow
        if is_a(data, "pandas", "DataFrame"):
            return self._copy_pandas
        return self._copy_polars if is_a(data, "polars", "DataFrame") else lambda _: None

    def _copy_arrays(self, columns: list[Any]) -> Copy | None:
        shape: tuple[int, ...] = getattr(columns[0], "shape", ()) if columns else ()
        if len(shape) != 1 or not 0 < shape[0] <= _SMALL:
            return None
        dtypes, parts = [], []
        for column in columns:
            if type(column) is not np.ndarray or column.shape != shape:
                return None
            dtypes.append(column.dtype)
            parts.append(column.tobytes())
        kind = ["arrays", dtypes]
        if kind != self._kind and any(dtype.kind not in "fiu" for dtype in dtypes):
            return None
        return kind, shape[0], 8 * shape[0] * len(parts), parts

    def _copy_arrow(self, data: pa.RecordBatch | pa.Table) -> Copy | None:
        if not (self._names and 0 < (rows := len(data)) <= _SMALL):
            return None
        used = data.select(self._names) if data.num_columns > len(self._names) else data
        if self._plain is None or not data.schema.equals(self._plain):
            first, *others = types = set(data.select(self._names).schema.types)
            if not all(map(_is_plain, types)):
                return None
            self._plain, self._uniform = data.schema, None
            if not others and first in _MATRIX_TYPES:
                self._uniform = ["tensor", first, self._request.positions(used.schema.names, "")]
        batches = used.to_batches() if isinstance(used, pa.Table) else [used]
        if self._uniform and len(batches) == 1:  # one allocation takes half as long as several
            try:
                matrix = np.asarray(batches[0].to_tensor(row_major=False))
                return self._uniform, rows, matrix.nbytes, matrix
            except pa.ArrowTypeError:  # it has nulls, and so may the next
                self._uniform = None
        batch = pa.concat_batches(batches)
        return ["arrow", self._plain], rows, batch.get_total_buffer_size(), batch

    def _copy_polars(self, data: Any) -> Copy | None:
        if data.height > _SMALL or not set(self._names).issubset(data.columns):
            return None
        columns = list(map(data.get_column, self._names))
        if all(column.dtype.is_float() and not column.null_count() for column in columns):
            return self._copy_arrays([column.to_numpy() for column in columns])
        return None

    def _copy_pandas(self, data: Any) -> Copy | None:
        """Taking a column from pandas costs ten times what taking the whole of a matrix does."""
        if not 0 < (rows := len(data)) <= _SMALL:
            return None
        # The array behind an index of text compares four times as fast as the index.
        header = values if hasattr(values := data.columns.values, "equals") else data.columns
        if not header.equals(self._header):
            self._header, self._positions = header, None
            known = unique_positions(list(map(str, data.columns)))
            if known.keys() >= set(self._names) and len(header) <= 4 * len(self._names):
                self._positions = [known[name] for name in self._names]
        if not self._positions:
            return None
        if not is_view(matrix := self._quietly(data.to_numpy)):
            dtypes = set(data.dtypes.to_numpy()[self._positions])
            if matrix.dtype.kind not in "fiu" or dtypes != {matrix.dtype}:  # it converted them
                self._positions = None
                return None
        return [matrix.dtype, matrix.shape[1], self._positions], rows, matrix.nbytes, matrix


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
