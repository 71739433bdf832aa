"""Making a batch's tables.

A key with a long run of rows goes through the tiles. Where runs are short, moments for each key
would be larger than the rows themselves, so the rows stay loose until they meet the total.
"""

import math
from collections.abc import Mapping

import numpy as np

from fastols import _core
from fastols.batch import Array, Batch, Codes, Floats, Index, Sparse
from fastols.kernel import rowwise
from fastols.kernel.keys import KeyIndex, sort_rows
from fastols.kernel.moments import Addition, commit, shift_sums
from fastols.kernel.pack import Rows
from fastols.kernel.scatter import sum_rows
from fastols.state import sparse
from fastols.state.loose import Loose
from fastols.state.plan import Key, Layout
from fastols.state.state import State
from fastols.state.table import NO_KEY, Table

# Rows for each key, on average, at which a table of the batch's own begins to pay.
LONG_RUN_OF_PRODUCTS, LONG_RUN_OF_SUMS = 32, 4
STRETCH_BYTES = 2**23
FEW_CELLS = 1024  # combinations of levels that are all numbered, whether they occur or not


def tabulate(
    state: State,
    batch: Batch,
    index: Index | None,
    layouts: Mapping[Key, Layout],
    derived: Rows | None = None,
) -> bool:
    """Give a state its tables of the rows in `index`. Fails if one of them needs screening.

    `derived` rows take the place of the batch's own in each table that has columns.
    """
    rows, state.loose = _Selection(batch, index, layouts, derived), {}
    for key, layout in layouts.items():
        made = rows.reduce(key, layout)
        if made is None:
            return False
        state.tables[key], loose = made
        if loose:
            state.loose[key] = loose
    for columns, targets in rows.due.items():
        rows.add_sums(columns, targets)
    return True


class _Selection:
    def __init__(
        self, batch: Batch, index: Index | None, layouts: Mapping[Key, Layout], derived: Rows | None
    ) -> None:
        self.batch, self.index, self.derived, self.layouts = batch, index, derived, layouts
        self.names = tuple(dict.fromkeys(name for key in layouts for name in key))
        self.joint: Table | None = None
        self.count = batch.rows if index is None else len(index)
        # The fast way's check cannot see what factors explain.
        self.exact = bool(batch.model.factors or batch.model.absorbed)
        self.shift: Floats | None = None
        self.codes: dict[str, Codes] = {}
        # Tables of plain sums and their cells, by their columns, which one sweep reads for all.
        self.due: dict[tuple[int, ...], list[tuple[Table, Codes]]] = {}

    def reduce(self, key: Key, layout: Layout) -> tuple[Table, Loose | None] | None:
        (columns, products), batch = layout, self.batch
        m, dense = len(columns) + 1, not isinstance(batch.blocks[0], Sparse)
        if not key and products and dense:
            table = Table.zeros(NO_KEY, m, products=True)
            return (table, None) if self.multiply_all(table, columns) else None

        if len(self.layouts) > 1 and dense and not products and self.cells_are_few():
            return self.margin(key, columns), None

        long_run = LONG_RUN_OF_PRODUCTS if products else LONG_RUN_OF_SUMS
        if key and dense and self.count and self.keys_are_many(key, long_run):
            cells = np.arange(self.count, dtype=np.int32)
            keys = np.stack([self.coded(name) for name in key]).T
        else:
            cells, keys = self.number(key) if key else (np.zeros(self.count, np.int32), NO_KEY)
        if key and dense and 0 < self.count < long_run * len(keys):
            loose = Loose(keys, cells, self.rows(columns), self.index)
            if products and not rowwise.usable(loose.rows, loose.index):
                return None
            return Table.zeros(np.empty((0, len(key)), np.int64), m, products=products), loose

        table, clean = Table.zeros(keys, m, products=products), True
        if self.count and not dense:
            clean = sparse.fill(table, batch.blocks, batch.weights, self.index, cells)
        elif self.count and products:
            clean = self.multiply_by_key(table, self.rows(columns), cells)
        elif self.count:
            self.due.setdefault(columns, []).append((table, cells))
        return (table, None) if clean else None

    def cells_are_few(self) -> bool:
        cells = math.prod(self.sizes(self.names))
        return 0 < cells <= min(FEW_CELLS, self.count // LONG_RUN_OF_SUMS)

    def keys_are_many(self, key: Key, long_run: int) -> bool:
        """Whether runs are sure to be short, and numbering the keys would only cost time."""
        return max(self.sizes(key)) * (long_run if len(key) > 1 else 1) > self.batch.rows

    def multiply_all(self, table: Table, columns: tuple[int, ...]) -> bool:
        self.shift, bounds = table.origin[0], np.array([0, self.count])
        return not self.count or self.gram(table, self.rows(columns), self.index, bounds)

    def multiply_by_key(self, table: Table, rows: Rows, cells: Codes) -> bool:
        if len(table) > _core.FEW_RUNS or self.exact:
            return self.sort_and_multiply(table, rows, cells)
        return self.gram(table, rows, *sort_rows(cells, len(table), self.index))

    def sort_and_multiply(self, table: Table, rows: Rows, cells: Codes) -> bool:
        """Sort a stretch at a time, so that its copy is still in the cache when it is read."""
        count, m = len(table), rows.width + 1
        stretches = max(1, len(cells) // max(STRETCH_BYTES // (8 * m), 8 * m * count, 512 * count))
        first = 0
        for some in np.array_split(cells, stretches):
            matrix, bounds = rowwise.arrange(rows, self.index, some, count, first)
            ordered = Rows([matrix[:, 1:]], None if self.batch.weights is None else matrix[:, 0])
            part = Table.zeros(table.keys, m, products=True) if first else table
            if not self.gram(part, ordered, None, bounds):
                return False
            if first:
                commit([Addition(table, part, np.arange(count, dtype=np.int32))])
            first += len(some)
        return True

    def margin(self, key: Key, columns: tuple[int, ...]) -> Table:
        """With few combinations of all the factors, one sum for each serves every table."""
        if self.joint is None:
            every = max((layout.columns for layout in self.layouts.values()), key=len)
            cells, keys = self.number(self.names)
            self.joint = Table.zeros(keys, len(every) + 1, products=False)
            self.add_sums(every, [(self.joint, cells)])
        keys, tally, origin, sums = self.joint.arrays()
        codes = [keys[:, self.names.index(name)].astype(np.int32) for name in key]
        slots, margins = _grid(codes, self.sizes(key))
        table = Table.zeros(margins, len(columns) + 1, products=False)
        commit([Addition(table, Table(keys, tally, origin, sums.take([0, *columns], 2)), slots)])
        return table

    def add_sums(self, columns: tuple[int, ...], targets: list[tuple[Table, Codes]]) -> None:
        """Sum about the exact shift of the Gram matrix, if there is one, and round it in once."""
        if not columns and self.batch.weights is None:
            for table, cells in targets:
                table.tally[:, 0] = table.sums[:, 0, 0] = np.bincount(cells, minlength=len(table))
            return
        shift = np.zeros(len(columns) + 1) if self.shift is None else self.shift[[0, *columns]]
        sum_rows(targets, self.rows(columns), self.index, shift[1:])
        for table, _ in targets if shift.any() else ():
            shift_sums(table.sums, -shift[None])

    def number(self, key: Key) -> tuple[Codes, Index]:
        """Number the combinations of levels: each row's number, and each number's codes."""
        columns = [self.coded(name) for name in key]
        if len(key) == 1 or math.prod(self.sizes(key)) <= FEW_CELLS:
            return _grid(columns, self.sizes(key))
        seen = KeyIndex(len(key))
        return seen.add(list(columns)), seen.keys

    def coded(self, name: str) -> Array:
        if name not in self.codes:
            codes = self.batch.keys[name].codes
            self.codes[name] = codes if self.index is None else codes.take(self.index)
        return self.codes[name]

    def sizes(self, key: Key) -> list[int]:
        return [len(self.batch.keys[name].labels) for name in key]

    def rows(self, columns: tuple[int, ...]) -> Rows:
        if columns and self.derived:
            return self.derived
        blocks = self.batch.blocks
        if len(columns) < len(self.batch.model.columns):
            blocks = [blocks[column - 1] for column in columns] or [np.empty((self.batch.rows, 0))]
        if self.index is not None:  # then the nulls have been screened out
            blocks = [block[0] if isinstance(block, tuple) else block for block in blocks]
        return Rows(blocks, self.batch.weights)

    def gram(self, table: Table, rows: Rows, index: Index | None, bounds: Index) -> bool:
        moments, model = (table.tally, table.origin, table.sums), self.batch.model
        targets = model.targets if rows.width == len(model.columns) and not self.derived else 0
        return _core.gram(rows, index, bounds, *moments, self.exact, model.intercept, targets)


def _grid(codes: list[Codes], sizes: list[int]) -> tuple[Codes, Index]:
    cells = codes[0]
    for column, size in zip(codes[1:], sizes[1:], strict=True):
        cells = cells * size + column
    if len(sizes) == 1:
        return cells, np.arange(sizes[0])[:, None]
    return cells, np.indices(sizes, np.int64).reshape(len(sizes), -1).T
