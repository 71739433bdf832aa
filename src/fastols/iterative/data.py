"""A source as a matrix that can be multiplied, one reading at a time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastols.batch import Array, Batch, Floats, Index, Sparse
from fastols.errors import DataError
from fastols.iterative.lanes import Lanes, Tag
from fastols.kernel import linalg, rowwise
from fastols.kernel.pack import Rows
from fastols.kernel.products import Compressed, Dense, digest_of
from fastols.model import Model
from fastols.parallel import Source
from fastols.progress import Progress
from fastols.result.sample import Sample, no_rows
from fastols.state.screen import count_blanks, screen
from fastols.state.sparse import tidy

FAR = 1e3  # a column is shifted if its squared mean is so many times its variance


@dataclass
class _Record:
    """What is remembered of a batch."""

    rows: int
    used: Index | None  # None for all
    weight: float = 0
    log_weight: float = 0
    start: int = 0  # among all the rows used
    stop: int = 0
    check: int | None = None  # of the targets and weights
    digest: int | None = None  # of the regressors


class _Parts(NamedTuple):
    record: _Record
    X: Sparse | Rows
    y: Floats  # a row for each target
    weights: Floats


class Data:
    """Arrays have an entry for each regressor and then each target."""

    model: Model
    shift: Floats  # subtracted from each value as it is read
    offset: Floats  # what that leaves of the mean
    spread: Floats  # the sum of squares about the mean, or 0 if rounding could explain it
    blurred: bool  # whether a column that does vary was taken as constant for that reason

    def __init__(
        self,
        source: Callable[[], Source[Batch]],
        drop: bool,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.source, self.drop, self.lanes, self.progress = source, drop, Lanes(threads), progress
        self.passes, self.weighted = 0, False
        self.records: dict[Tag, _Record] = {}
        self.shifted = np.empty(0, np.int64)
        self.shift, self.lock = np.empty(0), threading.Lock()
        self.dropped: Floats | None = None
        while self._survey():
            pass

    @property
    def sample(self) -> Sample:
        log_weight = sum(record.log_weight for record in self.records.values())
        counts = (self.weight, 0) if self.model.frequency else (self.rows, log_weight)
        nobs, logs = np.array(counts, float)[:, None]
        return Sample(nobs, logs, self.dropped, self.weighted)

    def multiply(
        self, v: Floats, constant: float, u: Floats | int, out: Floats
    ) -> tuple[Floats, float]:
        """Write t = √w (X v + constant) to `out`, and return X's and Σs for s = √w (u + t).

        X is shifted. If `u` is the number of a target, it stands for √w y and is added to `out`.
        """

        def visit(tag: Tag, batch: Batch, cells: Floats) -> float:
            record, X, y, weights = self._split(tag, batch)
            place = slice(record.start, record.stop)
            roots, part = np.sqrt(weights) if self.weighted else weights, out[place]
            start = roots * (y[u] - self.shift[len(v) + u]) if isinstance(u, int) else u[place]
            kernel = self._kernel(X, record)
            digest, total = kernel.multiply(roots, constant, start, part, cells)
            if digest != record.digest:
                raise self._changed(batch)
            if isinstance(u, int):
                part += start
            return total

        product, totals = self.lanes.sweep(self.source(), visit, v)
        self._finish(len(totals))
        return product[: len(v)], sum(totals.values())

    def _survey(self) -> bool:
        """Measure the columns. Returns whether some lay so far from zero that it must be redone."""
        sums, records = self.lanes.sweep(self.source(), self._measure)
        if not self.passes:
            self._count(records)
        self._finish(len(records))
        total, squares = sums.T
        if not (squares < 1e290).all():
            self._refuse(~(squares < 1e290), "has weighted squares too large for float64")
        if (tiny := (squares < 1e-283) & sums.any(axis=1)).any():
            self._refuse(tiny, "varies by less than about 1e-140, which cannot be squared safely")
        self.offset = total / self.weight
        self.spread = squares - self.offset * total
        noise = linalg.ROUNDING**2 * (self.spread + self.weight * (self.shift + self.offset) ** 2)
        far = (squares > FAR * self.spread) & (squares > FAR * noise)
        self.blurred = bool(((self.spread <= noise) & (FAR * self.spread > squares)).any())
        self.spread[self.spread <= noise] = 0
        if far.any() and self.passes < 4:
            self.shift[far] += self.offset[far]
            self.shifted = np.flatnonzero(self.shift[: -self.model.targets])
            return True
        return False

    def _measure(self, tag: Tag, batch: Batch, cells: Floats) -> _Record:
        if not self.passes:
            self._screen(tag, batch)
        record, X, y, weights = self._split(tag, batch)
        record.weight, record.log_weight = weights.sum(), np.log(weights).sum()
        Dense(Rows([y.T]), None, self.shift[-len(y) :]).survey(weights, cells[-len(y) :])
        # Duplicates must be summed before they are squared, though products can do without that.
        neat = tidy(X) if isinstance(X, Sparse) else X
        record.digest = self._kernel(neat, record).survey(weights, cells)
        if neat is not X:
            record.digest = self._kernel(X, record).survey(weights, np.zeros(cells.shape))
        return record

    def _screen(self, tag: Tag, batch: Batch) -> None:
        used, dropped = screen(batch, self.drop)
        self.records[tag] = _Record(batch.rows, None if len(used) == batch.rows else used)
        counts = count_blanks(batch, dropped).sums[:, 0] if len(dropped) else None
        with self.lock:
            if not len(self.shift):
                self.model, self.shift = batch.model, np.zeros(len(batch.model.columns))
            self.weighted |= batch.weights is not None
            if counts is not None:
                self.dropped = counts if self.dropped is None else self.dropped + counts

    def _count(self, records: dict[Tag, _Record]) -> None:
        self.records, self.rows = records, 0
        for record in records.values():
            start = self.rows
            self.rows += record.rows if record.used is None else len(record.used)
            record.start, record.stop = start, self.rows
        if not self.rows:
            raise no_rows(0 if self.dropped is None else self.dropped[0, 0])
        self.weight = sum(record.weight for record in records.values())

    def _split(self, tag: Tag, batch: Batch) -> _Parts:
        record, model = self.records.get(tag), batch.model
        if record is None or record.rows != batch.rows:
            raise self._changed(batch)
        if (len(model.columns), model.targets) != (len(self.shift), self.model.targets):
            raise self._changed(batch)
        blocks, cut = batch.blocks, -1
        while Rows(blocks[cut:]).width < model.targets:
            cut -= 1
        weights = np.ones(batch.rows, bool) if batch.weights is None else batch.weights
        rest = rowwise.read(Rows([*blocks[cut:], weights]), record.used)
        check = digest_of(rest[: model.targets + (batch.weights is not None)])
        if self.passes and check != record.check:
            raise self._changed(batch)
        record.check = check
        X = blocks[0]
        if not isinstance(X, Sparse):
            return _Parts(
                record, Rows(blocks[:cut] or [np.empty((batch.rows, 0))]), rest[:-1], rest[-1]
            )
        return _Parts(record, X, rest[:-1], rest[-1])

    def _kernel(self, X: Sparse | Rows, record: _Record) -> Compressed | Dense:
        if isinstance(X, Rows):
            return Dense(X, record.used, self.shift)
        return Compressed(
            tidy(X) if len(self.shifted) else X, record.used, self.shift, self.shifted
        )

    def _finish(self, batches: int) -> None:
        if batches != len(self.records):
            raise self._changed(None)
        self.passes += 1
        self.progress.advance(self.rows)

    def _changed(self, batch: Batch | None) -> DataError:
        what = f"the rows from {batch.place.describe(0)} differ" if batch else "some rows are gone"
        return DataError(
            f"the data changed between passes: in pass {self.passes + 1:,}, {what}. The iterative "
            "solver needs the same rows, in the same order and chunks, each time."
        )

    def _refuse(self, columns: Array, problem: str) -> None:
        name = self.model.columns[int(columns.argmax())]
        raise DataError(f"column {name!r} {problem}. Rescale it, or the weights.")
