"""The normal equations: a state's tables, laid out as one Gram matrix for each group."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np

from fastols.batch import Array, Floats, Index
from fastols.errors import counted
from fastols.kernel import linalg, moments
from fastols.machine import require_memory
from fastols.solve.coding import Coding, Dummies
from fastols.state.plan import Key, key_of, plan
from fastols.state.state import State
from fastols.state.table import Table, cell

_Side: TypeAlias = Dummies | None  # of a product; None is every plain numeric column


@dataclass  # without slots, so that a pickle which lacks a field gets its default
class Normal:
    """Gram matrices of [1, regressors, targets] - origin, stacked along a first axis."""

    origin: Floats  # the means, or zero without an intercept
    sums: Floats
    size: int  # the ones and the regressors
    intercept: bool
    spread: Floats  # each column's sum of squares about its mean
    norms: Floats  # and its norm about zero, which is what its rounding is relative to
    tiny: Index  # a column too small to square, or 0
    coarse: Array  # whether each column was rounded to float32
    rows: float = math.inf  # at least as many as any matrix has

    @property
    def fitted(self) -> Array:
        """Which of the ones and the regressors have a coefficient."""
        return np.arange(self.size) >= (not self.intercept)

    def take(self, rows: slice) -> "Normal":
        arrays = ("origin", "sums", "spread", "norms", "tiny")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def reordered(self, order: Index) -> "Normal":
        """The same with column j taken from column order[j]."""
        i, j = np.triu_indices(len(order))
        sums = self.sums.take(cell(len(order), order[i], order[j]), axis=-1)
        arrays = ("origin", "spread", "norms", "coarse")
        return replace(
            self, sums=sums, **{n: getattr(self, n).take(order, axis=-1) for n in arrays}
        )


def normal_equations(state: State, coding: Coding, groups: Index) -> Normal:
    """`groups` are rows of the state's base table."""
    origin, sums = assemble(state, coding, groups)
    spread, norms, tiny = moments.centre(origin, sums)
    if not coding.model.intercept:
        moments.move(origin, sums, np.zeros_like(origin))
    coarse = np.zeros(len(coding.numeric), np.uint8)
    if state.coarse:
        coarse[:] = np.isin(coding.numeric, list(state.coarse))
    size, intercept = coding.size, coding.model.intercept
    rows = state.base.tally[groups[0], 0] if len(groups) == 1 else math.inf
    return Normal(origin, sums, size, intercept, spread, norms, tiny, coarse, rows)


def assemble(state: State, coding: Coding, groups: Index) -> tuple[Floats, Floats]:
    """Each group's origin, and its packed Gram matrix about that, in the coding's columns."""
    base = state.base
    if coding.plain:
        return base.origin.take(groups, 0), base.sums.take(groups, 0)
    m = len(coding.numeric)
    require_memory(
        64 * len(groups) * m * m,
        f"{counted(len(groups), 'fit')} of {m:,} columns",
        "Absorb a factor, or fit fewer groups at a time.",
    )
    # A column's products with indicators are about zero, so the column itself must be too.
    origin = base.origin.take(groups, 0)
    for run in coding.dummies:
        origin[:, run.term.column] = 0
    sums = np.zeros((len(groups), 2, m * (m + 1) // 2))
    by, plain = len(state.model.by), (coding.numeric >= 0).nonzero()[0]
    place = np.full(len(base), -1)
    place[groups] = np.arange(len(groups))

    for key, pairs in _products(state.model.by, coding.dummies).items():
        table, columns = state.tables[key], np.array([0, *plan(state.model)[key].columns])
        rows = table.used()
        group = place.take(base.find(table.keys[:, :by].take(rows, 0)))
        table, group = table.take(rows[chosen := group >= 0]), group[chosen]
        moments.move(table.origin, table.sums, origin.take(columns, 1).take(group, 0))
        levels = coded_levels(state, coding, key, table)
        # For each side of a product: its columns for each row of the table, and the table's own.
        sides = {
            run: (run.columns(levels)[:, None], columns.searchsorted([run.term.column]))
            if run
            else (plain[None], columns.searchsorted(coding.numeric[plain]))
            for run in {run for pair in pairs for run in pair}
        }
        for left, right in pairs:
            entries = *sides[left], *sides[right]
            linalg.add_entries(sums, m, group, table.sums, len(columns), *entries, left is right)
    return origin.take(np.maximum(coding.numeric, 0), 1), sums  # dummies are about zero, like ones


def _products(by: Key, dummies: list[Dummies]) -> dict[Key, list[tuple[_Side, _Side]]]:
    """Each pair of sides, by the table that has its products."""
    pairs = defaultdict(list)
    for pair in combinations_with_replacement([None, *dummies], 2):
        pairs[key_of(by, *(f for run in pair if run for f in run.term.factors))].append(pair)
    return pairs


def coded_levels(state: State, coding: Coding, key: Key, table: Table) -> dict[str, Array]:
    """The coding's level of each of a table's factors, for each of its rows."""
    return {
        name: coding.levels[name].find(state.levels[name].labels)[table.keys[:, j]]
        for j, name in enumerate(key)
        if name in coding.levels
    }
