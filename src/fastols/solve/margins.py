"""The sums of a coding's columns about zero, for each key of a table."""

import numpy as np

from fastols.batch import Floats, Index
from fastols.kernel import moments
from fastols.solve.coding import Coding
from fastols.solve.normal import coded_levels
from fastols.state.plan import Key, Layout, key_of
from fastols.state.state import State
from fastols.state.table import Table


def sums_by(
    state: State, layouts: dict[Key, Layout], coding: Coding, names: Key, width: int
) -> tuple[Table, list[tuple[Index, Index, Floats]]]:
    """Of the first `width` columns, for each group and level of `names`, with rows or without.

    The table holds the sums of the plain numeric columns, and may share the state's arrays. The
    list holds those of the dummies, as rows of that table, columns, and double-doubles.
    """
    key = key_of(state.model.by, *names)
    numeric = coding.numeric[:width]
    table = _plain_sums(state.tables[key], numeric[numeric >= 0], layouts[key])
    cells = []
    for run in coding.dummies:
        finer = key_of(state.model.by, *names, *run.term.factors)
        part = _plain_sums(state.tables[finer], np.array([run.term.column]), layouts[finer])
        part = part.take(part.used())
        rows = table.find(part.keys[:, [finer.index(name) for name in key]]).astype(np.int64)
        columns = run.columns(coded_levels(state, coding, finer, part))
        found = columns >= 0
        cells.append((rows[found], columns[found], part.sums[found, :, 0]))
    return table, cells


def _plain_sums(table: Table, columns: Index, layout: Layout) -> Table:
    keys, tally, origin, sums = table.arrays()
    if layout.products:
        sums = sums[:, :, : origin.shape[1]].copy()
        moments.shift_sums(sums, -origin)
    wanted = np.searchsorted((0, *layout.columns), columns)
    if not np.array_equal(wanted, np.arange(sums.shape[2])):
        sums = sums.take(wanted, axis=2)
    return Table(keys, tally, origin[:, :0], sums)
