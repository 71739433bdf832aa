"""Panels of workers over ten years, with several factors to absorb."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from scipy.sparse.linalg import cg

from bench.datasets.base import Extended, true_slopes
from bench.datasets.reference import least_squares
from bench.datasets.tables import Model, Tabular

YEARS, COLUMNS = 10, 4
MOVING = 0.15  # the share of workers who change firm in a year


@dataclass(frozen=True)
class Panel(Tabular):
    """Sorted by worker and year, unless `shuffled`. A firm has ten workers, on average."""

    absorbed: str
    """The names of the factors, joined by "+"."""
    shuffled: bool = False
    text: bool = False

    @property
    def model(self) -> Model:
        terms = tuple(f"x{j}" for j in range(COLUMNS))
        return Model("y", terms, absorbed=tuple(self.absorbed.split("+")))

    def write(self, path: Path) -> None:
        rng, row = np.random.default_rng(0), np.arange(self.rows)
        worker, year = np.divmod(row, YEARS)
        hired = np.maximum.accumulate(row * ((year == 0) | (rng.random(self.rows) < MOVING)))
        firm = rng.integers(self.rows // (10 * YEARS), size=self.rows)[hired]
        every = {"worker": worker, "firm": firm, "year": year}
        keys = {name: every[name] for name in self.model.absorbed}
        effects = sum(np.sin(codes) for codes in keys.values())
        x = rng.normal(0.5, 1, (COLUMNS, self.rows)) + effects
        columns = {"y": true_slopes(COLUMNS) @ x + effects + rng.normal(0.5, 1, self.rows)}
        columns |= dict(zip(self.model.terms, x, strict=True))
        for name, codes in keys.items():
            labels = (f"{name}{i:07}" if self.text else i for i in range(codes.max() + 1))
            columns[name] = pa.array(labels).take(codes)
        table = pa.table(columns).take(rng.permutation(row) if self.shuffled else row)
        path.mkdir()
        pq.write_table(table, path / "0.parquet", row_group_size=250_000, use_dictionary=[*keys])

    def solve(self) -> tuple[Extended, float]:
        """An error in the effects reaches the slopes only as its square."""
        table, row, ones = self.load(), np.arange(self.rows), np.ones(self.rows)
        keys = (table[name].combine_chunks().dictionary_encode() for name in self.model.absorbed)
        dummies = sparse.hstack([sparse.csr_array((ones, (row, key.indices))) for key in keys])
        gram = (dummies.T @ dummies).tocsr()
        jacobi = sparse.diags_array(1 / gram.diagonal())
        within = np.column_stack(self.model.arrays(table))
        for column in within.T:
            column -= dummies @ cg(gram, dummies.T @ column, rtol=1e-11, M=jacobi)[0]
        return least_squares(within[:, :-1], within[:, -1], intercept=False)
