"""Finding columns by name, and making Arrow arrays.

`pa.array` and `pa.scalar` import pandas, which takes longer than a small fit; buffers do not.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa

from fastols.batch import Array
from fastols.errors import DataError, listing, suggestion

_TEXT = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())}
_TYPES = {dtype: pa.from_numpy_dtype(dtype) for dtype in map(np.dtype, "bBhHiIlLqQefd")}


def unique_positions(names: Sequence[str]) -> dict[str, int]:
    """The position of each name that only one column has. `find` deals with the rest."""
    positions = {name: j for j, name in enumerate(names)}
    if len(positions) < len(names):
        return {name: positions[name] for name, count in Counter(names).items() if count == 1}
    return positions


def find(names: Sequence[str], name: str, where: str, others: Collection[str] = ()) -> int:
    """The position of a column. Case and outer spaces matter only if they tell two apart.

    `others` are the names asked for along with it, whose columns it must not take.
    """
    if names.count(name) == 1:
        return names.index(name)
    found = [j for j, other in enumerate(names) if other == name] or [
        j for j, other in enumerate(names) if fold(other) == fold(name) and other not in others
    ]
    if not found:
        raise DataError(f"{where} has no column {name!r}; {suggestion(name, names)}")
    if len(found) > 1:
        twins = listing(names[j] for j in found)
        raise DataError(f"{name!r} is ambiguous: {where} has the columns {twins}. Rename one.")
    return found[0]


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT


def pandas_categoricals(schema: pa.Schema) -> set[str]:
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return {str(column["name"]) for column in columns if column["pandas_type"] == "categorical"}


def with_order(column: pa.Array, ordered: bool) -> pa.Array:
    """Mark whether the order of a dictionary's values is the user's."""
    if not isinstance(column, pa.DictionaryArray) or column.type.ordered == ordered:
        return column
    return pa.DictionaryArray.from_arrays(
        column.indices, column.dictionary, ordered=ordered, safe=False
    )


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def without(values: pa.Array, absent: pa.Array) -> pa.Array:
    """With nulls in place of these values."""
    import pyarrow.compute as pc  # slow to import

    found = pc.is_in(values, absent)
    if not found.true_count:
        return values
    return pc.if_else(found, pa.nulls(len(values), values.type), values)


def from_numpy(values: Array) -> pa.Array:
    """Contiguous numbers are neither copied nor searched for NaN."""
    if values.dtype.kind not in "fiu":
        return pa.array(values)
    if values.dtype not in _TYPES or not (values.flags.c_contiguous and values.flags.aligned):
        native = values.dtype.newbyteorder("=")
        values = np.array(values, native if native in _TYPES else np.float64)
    return pa.Array.from_buffers(_TYPES[values.dtype], len(values), [None, pa.py_buffer(values)])


def from_strings(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)
