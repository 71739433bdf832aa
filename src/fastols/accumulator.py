"""The accumulator: add rows, merge, solve."""

import copy
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, overload

from fastols import feed
from fastols.batch import Floats
from fastols.errors import InputTypeError, OptionError, check_choice, counted
from fastols.given import Arrays, Given, Tabular
from fastols.kernel.backlog import Backlog
from fastols.machine import check_threads
from fastols.model import Model
from fastols.recipe import Recipe, narrow
from fastols.result import solving
from fastols.result.fit import Fit
from fastols.result.groupfits import GroupFits
from fastols.result.sample import sample_of
from fastols.state import counting, groups
from fastols.state.ledger import Counted, ledger_of
from fastols.state.reduce import reduce_batch
from fastols.state.state import State


class Accumulator:
    """The moments of all the rows given so far, in memory that does not grow with their number.

    With a formula it takes tables, and its options are those of `fastols.ols`. Without one it takes
    arrays, and they are those of `fastols.fit`. It may be used from several threads.

    It remembers the files that a formula has read, and never counts one twice.
    """

    skipped = 0  # the files that the last `update` passed over, as counted already
    _backlog: Backlog | None = None  # rows that count, but are not in `_state` until `_settled`

    def __init__(
        self,
        formula: str | None = None,
        *,
        by: str | Sequence[str] | None = None,
        intercept: bool = True,
        weights: str | None = None,
        weight_type: str = "analytic",
        missing: str | None = None,
        csv: Mapping[str, Any] | None = None,
        filesystem: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        if missing is None:
            missing = "raise" if formula is None else "drop"
        check_choice("weight_type", weight_type, ("analytic", "frequency"))
        check_choice("missing", missing, ("raise", "drop"))
        check_threads(threads)
        keys = feed.column_names("by", by)
        self._recipe = Recipe(formula, bool(intercept), weight_type == "frequency", weights, keys)
        self._recipe.check()
        self._drop = missing == "drop"
        self.csv, self.filesystem, self.threads, self.progress = csv, filesystem, threads, progress
        self._state: State | None = None
        self._lock = threading.RLock()
        # Held from consulting the ledger until changing it, while `_lock` lets readers in.
        self._ledger_lock = threading.RLock()

    def update(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        by: Any = None,
        csv: Mapping[str, Any] | None = None,
        filesystem: Any = None,
    ) -> Self:
        """Add rows: arrays or chunks, or a table if there is a formula.

        Files that are counted already are skipped, and `skipped` says how many. If this fails or is
        interrupted, no row is added.
        """
        chunk = (X, y) if weights is None else (X, y, weights)
        if by is None and self._put_off(chunk):
            return self
        recipe = self._recipe
        if recipe.formula is not None and weights is not None:
            recipe = replace(recipe, weights=weights)
            recipe.check()
        given = self._given(X, y, weights, by, None, csv, filesystem)
        state = self._state
        model = state.model if state and recipe.weights in (None, state.model.weights) else recipe
        if isinstance(given, Tabular) and given.table.files:
            return self._ingest_files(given, model)
        self.skipped = 0
        self._ingest(given, model)
        if by is None and (backlog := Backlog.like(chunk, self._drop, recipe.frequency)):
            with self._lock:  # chunks like this one suit the model, so the next may be put off
                self._settled()
                self._backlog = backlog
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add another accumulator's rows to this one. They must not have counted the same file."""
        if not isinstance(other, Accumulator):
            raise InputTypeError(f"can merge only an Accumulator, not {type(other).__name__}")
        if self._state is None and other._state is not None:
            self._recipe.check_alike(other._recipe)
        delta = copy.copy(other)._state
        with self._ledger_lock, self._lock:
            if self._state is None or not isinstance(delta, Counted):
                return self._add(delta)
            self._state = state = Counted.of(self._state)
            state.merge(delta, {"ledger": state.ledger.joined(delta.ledger, apart=True)})
        return self

    def __add__(self, other: "Accumulator") -> Self:
        return copy.copy(self).merge(other) if isinstance(other, Accumulator) else NotImplemented

    @overload
    def solve(
        self,
        *,
        terms: Sequence[str] | None = None,
        collinear: str | None = None,
        ridge: float = 0.0,
        standardize: bool = False,
    ) -> Fit | GroupFits: ...

    @overload
    def solve(
        self,
        *,
        terms: Sequence[str] | None = None,
        collinear: str | None = None,
        ridge: Sequence[float] | Floats,
        standardize: bool = False,
    ) -> Sequence[Fit | GroupFits]: ...

    def solve(
        self,
        *,
        terms: Sequence[str] | None = None,
        collinear: str | None = None,
        ridge: float | Sequence[float] | Floats = 0.0,
        standardize: bool = False,
    ) -> Fit | GroupFits | Sequence[Fit | GroupFits]:
        """Fit the rows so far, giving a `Fit`, or `GroupFits` with `by`. More may be added later.

        Args:
            terms: Fit only these and the intercept, on the same rows.
            collinear: As in `fastols.fit`; by default "drop" with a formula and "minnorm" without.
            ridge: A penalty on the squared coefficients. Several give a list of results.
            standardize: Whether that penalty applies to columns scaled to unit variance.
        """
        if collinear is None:
            collinear = "minnorm" if self._recipe.formula is None else "drop"
        with self._lock:
            return solving.solve(
                self._settled(), terms, collinear, ridge, standardize, self.threads
            )

    def keys(self) -> list[Any]:
        """The keys of the groups, in sorted order."""
        with self._lock:
            return groups.Groups.of(self._grouped())[0].keys() if self._state else []

    def pooled(self, keys: Iterable[Any] | None = None) -> "Accumulator":
        """A new accumulator of some groups' rows together, or of all."""
        if isinstance(keys, str) or not isinstance(keys, Iterable | None):
            keys = [keys]
        with self._lock:
            state = self._grouped()
            model = narrow(state.model, state.model.all_terms(), ())
            chosen = None if keys is None else groups.select(state, keys)
            total = counting.pool(state, chosen, model)
        result = Accumulator.__new__(Accumulator)
        recipe = replace(self._recipe, by=())
        result.__setstate__(vars(self) | {"_state": total, "_recipe": recipe, "skipped": 0})
        return result

    def drop(self, key: Any) -> Self:
        """Forget one group's rows, so that the files which held them can be read again."""
        with self._ledger_lock, self._lock:
            state = self._grouped()
            self._state = counting.without(state, groups.select(state, [key]))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file, atomically, for `fastols.load`."""
        from fastols import storage

        storage.save(self, path)

    @property
    def nobs(self) -> int:
        """The rows counted so far."""
        with self._lock:
            state = self._settled()
            return int(sample_of(state, state.base.used()).nobs.sum()) if state else 0

    @property
    def files(self) -> list[str]:
        """The paths of the files whose rows are counted."""
        return ledger_of(self._state).paths

    @property
    def xtx(self) -> Floats:
        """X'WX, with the column of ones first if there is an intercept."""
        return self._gram()[0]

    @property
    def xty(self) -> Floats:
        """X'Wy, in the same order."""
        return self._gram()[1]

    def __repr__(self) -> str:
        formula = f" for {self._recipe.formula}" if self._recipe.formula else ""
        return f"<Accumulator of {counted(self.nobs, 'row')}{formula}>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state, passing = self._settled(), ("_lock", "_ledger_lock", "_backlog")
            fields = {name: value for name, value in vars(self).items() if name not in passing}
            return fields | {"_state": state and state.copy()}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _lock=threading.RLock(), _ledger_lock=threading.RLock())

    def _given(
        self, X: Any, y: Any, weights: Any, by: Any, cluster: Any, csv: Any, filesystem: Any
    ) -> Given:
        return feed.given(
            self._recipe.formula is not None,
            X,
            y,
            weights=weights,
            by=by,
            by_names=self._state.model.by if self._state else None,
            cluster=cluster,
            csv=csv or self.csv,
            filesystem=filesystem or self.filesystem,
            threads=self.threads,
            progress=self.progress,
        )

    def _put_off(self, chunk: tuple[Any, ...]) -> bool:
        """Add a chunk to the backlog, if it belongs there."""
        with self._lock:
            if self._backlog and self._backlog.rows:
                if self._backlog.add(chunk):
                    return True
                self._settled()
            return self._backlog is not None and self._backlog.add(chunk)

    def _settled(self) -> State | None:
        """The state of all the rows. The caller holds the lock."""
        if self._state and self._backlog and self._backlog.rows:
            X, y, weights = (*self._backlog.joined(), None)[:3]
            given = Arrays(X, y, weights, threads=self.threads, progress=False)
            total = self._reduce(given, self._state.model)
            assert total is not None
            total.merge(self._state)
            # In one step, so that an interrupt neither loses these rows nor counts them twice.
            vars(self).update(_state=total, _backlog=self._backlog.emptied())
        return self._state

    def _reduce(self, given: Given, model: Model | Recipe) -> State | None:
        return given.reduce(model, partial(reduce_batch, drop=self._drop), drop=self._drop)

    def _ingest(self, given: Given, model: Model | Recipe) -> Self:
        """Add rows and keep no record of their files, which a fit made once has no use for."""
        if given.by and isinstance(model, Recipe):
            model = replace(model, by=given.by)
        return self._add(self._reduce(given, model))

    def _ingest_files(self, given: Tabular, model: Model | Recipe) -> Self:
        with self._ledger_lock:
            with self._lock:
                intake = counting.Intake(self._state, given.table.files)
            delta = None
            if intake.files:
                due = replace(given, table=given.table.only(intake.files))
                reducer = intake.reducer(partial(reduce_batch, drop=self._drop))
                delta = due.reduce(model, reducer, drop=self._drop)
                intake.check_unchanged()
            with self._lock:
                if self._state is not None:
                    self._state = replace(Counted.of(self._state), ledger=intake.ledger)
                self._add(delta)
            self.skipped = skipped = len(given.table.files) - len(intake.files)
        if skipped:
            logging.getLogger("fastols").info("skipped %s", counted(skipped, "counted file"))
        return self

    def _add(self, delta: State | None) -> Self:
        with self._lock:
            if self._state is None:
                self._state = delta
            elif delta is not None:
                self._state.merge(delta)
        return self

    def _grouped(self) -> State:
        state = self._state or solving.require_rows(None)
        if not state.model.by:
            raise OptionError("this accumulator has no groups; make it with by=")
        return state

    def _gram(self) -> tuple[Floats, Floats]:
        with self._lock:
            state = solving.require_rows(self._settled())
            return self.pooled()._gram() if state.model.by else solving.gram(state)
