"""Moments indexed by key. A plain fit has one table with one key."""

from functools import lru_cache
from typing import Any

import numpy as np

from fastols.batch import Array, Codes, Floats, Index
from fastols.kernel.keys import KeyIndex
from fastols.kernel.moments import Addition, commit
from fastols.machine import require_memory

NO_KEY = np.empty((1, 0), np.int64)
# The most that a table lays out for levels which may never have a row: for each seen, and in all.
SPARE_ROWS, SPARE_CELLS = 3, 5 * 2**20


class Table:
    """For each key, the moments of m columns of which the first is ones.

    keys     (count, factors)  the code of each factor's level
    tally    (count, 2)        the rows, and the sum of the logarithms of their weights
    origin   (count, m)        what was subtracted from each column; 0 for the ones
    sums     (count, 2, cells) the weighted Gram matrix's upper triangle by rows, as the high and
                               low words of double-doubles

    A table of plain sums keeps only that matrix's first row, about zero, and an origin of width 0.
    The arrays may have spare rows at the end, and a key with a tally of 0 is as good as absent.
    """

    __slots__ = ("_index", "_keys", "origin", "sums", "tally")

    def __init__(self, keys: Index, tally: Floats, origin: Floats, sums: Floats) -> None:
        self._keys, self.tally, self.origin, self.sums = keys, tally, origin, sums
        self._index: KeyIndex | None = None  # most tables are merged away and never searched

    @classmethod
    def zeros(cls, keys: Index, m: int, *, products: bool) -> "Table":
        count, cells = len(keys), m * (m + 1) // 2 if products else m
        if count > 1:
            _require_room(count, cells)
        origin = np.zeros((count, m if products else 0))
        return cls(keys, np.zeros((count, 2)), origin, np.zeros((count, 2, cells)))

    def __len__(self) -> int:
        return len(self._keys if self._index is None else self._index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, self.trimmed().arrays()

    @property
    def keys(self) -> Index:
        return self._keys if self._index is None else self._index.keys

    def arrays(self) -> tuple[Index, Floats, Floats, Floats]:
        count = len(self)
        return self.keys, self.tally[:count], self.origin[:count], self.sums[:count]

    def used(self) -> Index:
        return np.flatnonzero(self.tally[: len(self), 0])

    def take(self, rows: Array | slice) -> "Table":
        """A copy of some keys' moments."""
        if isinstance(rows, slice):
            rows = np.arange(len(self))[rows]
        return Table(self.keys[rows], self.tally[rows], self.origin[rows], self.sums[rows])

    def trimmed(self) -> "Table":
        """Itself, or a copy without the keys that have no rows if those are most."""
        return self.take(used) if len(self) > max(1, 2 * len(used := self.used())) else self

    def widened(self, m: int) -> "Table":
        """A copy of Gram matrices with columns of zeros added, to make m."""
        table, own = Table.zeros(self.keys, m, products=True), self.origin.shape[1]
        _, table.tally[:], table.origin[:, :own], sums = self.arrays()
        table.sums[:, :, _leading(m, own)] = sums
        return table

    def emptied(self, factors: int) -> "Table":
        """A table of the same columns, with no rows yet and keys of so many factors."""
        keys = np.empty((0, factors) if factors else (1, 0), np.int64)
        shapes = ((len(keys), *array.shape[1:]) for array in (self.tally, self.origin, self.sums))
        return Table(keys, *map(np.zeros, shapes))

    def find(self, keys: Index) -> Codes:
        """The row of each key, or -1."""
        return self._indexed().find(keys) if keys.shape[1] else np.zeros(len(keys), np.int32)

    def reserve(self, keys: Index) -> Codes:
        """The row of each key, where a new key gets an empty one."""
        if not keys.shape[1]:
            return self.find(keys)
        count, index = len(self), self._indexed()
        needed = count + len(keys)
        if needed > len(self.tally):
            needed = count + int(np.count_nonzero(index.find(keys) < 0))
        if needed > len(self.tally):
            _require_room(needed, self.sums.shape[2])
            # Room first: an interrupt must never leave a key without its row.
            grown = [_grow(array, count, 3 * needed) for array in self.arrays()[1:]]
            self.sums, self.origin, self.tally = grown[::-1]
        return index.add(keys)

    def reserve_codes(self, codes: Array) -> Codes:
        """The same for one factor. Rows in the order of its levels spare looking those up.

        Some levels may never have a row, so they are laid out only once enough of them do.
        """
        count, seen = int(codes.max()) + 1, len(self) + len(codes)
        if count - seen > min(SPARE_ROWS * seen, SPARE_CELLS // self.sums.shape[2]):
            return self.reserve(codes[:, None])
        if not self._indexed().counting:
            if 2 * len(self) > count or self.keys.max() >= 2 * count:  # not worth the copy
                return self.reserve(codes[:, None])
            self._lay_out(max(count, int(self.keys.max()) + 1))
        self.reserve(np.arange(len(self), count)[:, None])
        return np.ascontiguousarray(codes, np.int32)

    def _lay_out(self, count: int) -> None:
        """Move each key's row to its code."""
        table = self.emptied(1)
        table.reserve(np.arange(count)[:, None])
        commit([Addition(table, self, self.keys[:, 0].astype(np.int32))])
        for name in self.__slots__:
            setattr(self, name, getattr(table, name))

    def _indexed(self) -> KeyIndex:
        if self._index is None:
            index = KeyIndex(self._keys.shape[1])
            index.add(self._keys)
            self._index = index
        return self._index


def _require_room(count: int, cells: int) -> None:
    what = f"The moments of {count:,} or more groups or levels"
    require_memory(64 * count * cells, what, "Fit fewer at a time, or fewer columns.")


def _grow(array: Floats, count: int, room: int) -> Floats:
    grown = np.zeros((room, *array.shape[1:]))
    grown[:count] = array
    return grown


@lru_cache(maxsize=4)
def _leading(m: int, size: int) -> Array:
    """Which cells of a packed m × m matrix lie in its first `size` columns."""
    result: Array = np.triu_indices(m)[1] < size
    return result


def diagonal(sums: Floats, m: int) -> Floats:
    """The diagonal of each of a stack of packed m × m matrices."""
    result: Floats = sums[:, 0].take(cell(m, np.arange(m), np.arange(m)), axis=1)
    return result


def cell(m: int, i: Any, j: Any) -> Any:
    """Where entry (i, j) of a symmetric m × m matrix lies in its packed triangle."""
    i, j = np.minimum(i, j), np.maximum(i, j)
    return i * m - i * (i + 1) // 2 + j
