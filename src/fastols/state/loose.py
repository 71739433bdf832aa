"""Rows that go straight into the total, because their keys have too few each to sum beforehand."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastols.batch import Array, Codes, Index
from fastols.kernel.keys import translate
from fastols.kernel.pack import Rows
from fastols.kernel.scatter import add_rows
from fastols.machine import default_threads
from fastols.parallel import ahead
from fastols.state.table import Table

SHARE = 2**20  # cells added to, a millisecond or two of work, that repay starting a thread


@dataclass
class Loose:
    """The i-th row of `index`, or of all, has the key keys[cells[i]]. A key may come twice.

    The rows are read where they lie, so they must be added before their source moves on.
    """

    keys: Array
    cells: Codes
    rows: Rows
    index: Index | None

    def add_to(self, table: Table, threads: int | None) -> None:
        """Each thread takes a range of slots, so a key's rows are added in the same order."""
        keys = self.keys
        places = table.reserve_codes(keys[:, 0]) if keys.shape[1] == 1 else table.reserve(keys)
        slots = translate(self.cells, places)
        shares = len(slots) * table.sums.shape[2] // SHARE
        if shares < 2 or (shares := min(shares, threads or default_threads())) < 2:
            add_rows(table, self.rows, self.index, slots)
            return

        def add_share(start: int, stop: int) -> None:
            mine = np.flatnonzero((slots >= start) & (slots < stop))
            index = mine if self.index is None else self.index.take(mine)
            add_rows(table, self.rows, index, slots.take(mine))

        sample = np.sort(slots[:: max(1, len(slots) // 1024)])
        cuts = [0, *sample[len(sample) * np.arange(1, shares) // shares].tolist(), len(table)]
        list(ahead(lambda ends: add_share(*ends), pairwise(cuts), shares))
