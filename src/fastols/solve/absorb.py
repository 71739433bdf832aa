"""Absorbing fixed effects, from the state alone.

With D the indicators of the absorbed levels and Z the other columns, the state holds A = D'D (the
weight of each level and of each observed pair) and B = D'Z (the sums by level). If A α = B, then
Z'Z - α'B is the Gram matrix of Z within the levels (Frisch, Waugh and Lovell).

α is solved for in float64 and refined. The Gram matrix and what is left of B follow each step in
double-double, so the error that remains is of second order in that of α.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fastols.batch import Codes, Floats
from fastols.errors import ConvergenceError, DataError, listing
from fastols.kernel import linalg, moments, rowwise
from fastols.kernel.pack import Rows
from fastols.kernel.pairs import connect, number_trees, subtract
from fastols.levels import Levels, ascending
from fastols.machine import require_memory
from fastols.solve.coding import Coding
from fastols.solve.levelsystem import LevelSystem
from fastols.solve.margins import sums_by
from fastols.solve.normal import Normal
from fastols.solve.singletons import Pairs, peel
from fastols.solve.solution import Effects
from fastols.state.plan import key_of, plan
from fastols.state.state import State
from fastols.state.table import diagonal

ROUNDS = 8
NEGLIGIBLE = 1e-12  # of a column's norm: what absorbing may leave of one that it explains
LEAST_GAIN = NEGLIGIBLE**2 / 100  # of a column's sum of squares, that is worth another round
DIGITS = 1e-11  # of what is left of a sum of squares: a change that does not show


def absorb(state: State, coding: Coding, normal: Normal) -> tuple[Normal, Effects]:
    """The normal equations within the absorbed levels, given those about the mean."""
    names, m = state.model.absorbed, normal.origin.shape[1]
    for name in names:  # a whole range of identifiers may be the labels, however few occur
        if len(state.levels[name]) > 2 * len(state.tables[name,].used()):
            state = state.without_unused(name)
    sizes = [len(state.levels[name]) for name in names]
    require_memory(
        64 * m * sum(sizes), f"Absorbing {sum(sizes):,} levels from {m - 1:,} columns", "Use fewer."
    )
    counts, sums = zip(*(_level_sums(state, coding, normal, name) for name in names), strict=True)
    pairs = {(f, g): _pairs(state, f, g) for f, g in combinations(range(len(names)), 2)}
    tallies = [level[:, 0, [0, *range(coding.size, m)]] for level in sums]
    left, alone = peel(counts, tallies, pairs)
    if not left[0].any():
        raise DataError(f"every row is alone in its level of {listing(names, 'or')}")

    alpha = _project(normal, list(sums), pairs, names)
    del sums  # the largest arrays here
    within = replace(
        normal,
        origin=np.zeros_like(normal.origin),
        intercept=False,
        spread=np.maximum(diagonal(normal.sums, m), 0),
        norms=normal.norms + NEGLIGIBLE / linalg.ROUNDING * np.sqrt(normal.spread),
    )
    levels, means, parts = [], [], []
    tss = within.spread[0, coding.size :].copy()
    for f, part in enumerate(_components(sizes, pairs)):
        labels, used = state.levels[names[f]].labels, np.flatnonzero(left[f])
        used = used[ascending(labels[used])]
        levels.append(Levels(names[f], labels[used]))
        means.append(rowwise.read(Rows([alpha[f]]), used))
        parts.append(part[used])
        tss += _explained(means[-1][coding.size :], tallies[f].take(used, axis=0))
    nested = tuple((names[f], names[g]) for f, g in _nested(left, pairs))
    log_weight = 0.0 if state.model.frequency else float(np.log(alone).sum())
    return within, Effects(
        tuple(levels),
        tuple(means),
        tuple(parts),
        normal.origin[0],
        tss,
        nested,
        len(alone),
        log_weight,
    )


def _explained(effects: Floats, tallies: Floats) -> Floats:
    """A factor's share of α'B about the mean: what the total sum of squares has beyond the within.

    Taking singletons out of the total instead would lose it to one wild value.
    """
    weight, sums = tallies[:, 0], tallies[:, 1:].T
    share = weight / weight.sum()
    effects = effects - (effects * share).sum(axis=1, keepdims=True)
    result: Floats = (effects * (sums - sums.sum(axis=1, keepdims=True) * share)).sum(axis=1)
    return result


def _level_sums(state: State, coding: Coding, normal: Normal, name: str) -> tuple[Floats, Floats]:
    """For each level: its observations, and its double-double sums of the centred columns."""
    size, m = len(state.levels[name]), normal.origin.shape[1]
    table, cells = sums_by(state, plan(state.model), coding, (name,), m)
    counts, sums, codes = np.zeros(size), np.zeros((size, 2, m)), table.keys[:, 0]
    counts[codes] = table.sums[:, 0, 0] if state.model.frequency else table.tally[:, 0]
    if coding.dummies:
        sums[codes[:, None], :, np.flatnonzero(coding.numeric >= 0)] = table.sums.mT
    else:
        sums[codes] = table.sums
    for row, column, values in cells:
        moments.add_cells(sums, codes[row], column, values)
    moments.shift_sums(sums, normal.origin)
    return counts, sums


def _pairs(state: State, f: int, g: int) -> Pairs:
    names = state.model.absorbed[f], state.model.absorbed[g]
    key = key_of((), *names)
    table = state.tables[key]
    keys, tally, _, sums = table.arrays()
    if not tally[:, 0].all():
        keys, tally, _, sums = table.take(table.used()).arrays()
    i, j = (keys[:, key.index(name)].astype(np.int32) for name in names)
    return Pairs(i, j, sums[:, :, 0], sums[:, 0, 0] if state.model.frequency else tally[:, 0])


def _project(
    normal: Normal, rest: list[Floats], pairs: dict[tuple[int, int], Pairs], names: tuple[str, ...]
) -> list[Floats]:
    """Take the effects out of `normal` and of `rest`, which starts as B, and return α."""
    m = normal.origin.shape[1]
    system = LevelSystem([sums[:, 0, 0] for sums in rest], pairs)
    alpha: list[Floats] = []
    scale, before = normal.spread[0] + 1e-300, np.ones(m)
    upper = np.triu_indices(m)
    active = normal.spread[0] > 0
    active[0] = False
    for _ in range(ROUNDS):
        steps = system.solve([sums[:, 0] for sums in rest], active)
        # Z'Z falls by step' B, with B as it was, and by B' step, with B as it becomes.
        change = np.zeros((m, 2, m))
        for step, sums in zip(steps, rest, strict=True):
            moments.add_product(change, step, sums)
        change = change.T.copy()
        for (f, g), (i, j, weight, _) in pairs.items():
            subtract(rest[f], i, j, weight, steps[g])
            subtract(rest[g], j, i, weight, steps[f])
        for step, sums in zip(steps, rest, strict=True):
            moments.shift_sums(sums, step)
            moments.add_product(change, step, sums)
        cells = np.arange(len(upper[0]))
        moments.add_cells(normal.sums, 0 * cells, cells, -change[upper[0], :, upper[1]])
        alpha = [a + step for a, step in zip(alpha, steps, strict=True)] if alpha else steps
        if not pairs:  # one factor needs only a division
            return alpha
        # Most rounds gain about the same factor, which predicts what the next would find. Weak
        # links defy that, so it is trusted only once a round's own gain hardly shows.
        gain = abs(change[:, 0].diagonal()) / scale
        unfinished = active & (gain * np.minimum(gain / before, 1) > LEAST_GAIN)
        active &= unfinished | (gain > max(DIGITS * _least_share(normal), LEAST_GAIN))
        before = gain + 1e-300
        if not active.any():
            break
    if unfinished.any():
        raise ConvergenceError(
            f"absorbing {listing(names)} did not converge: their levels are too weakly connected"
        )
    return alpha


def _least_share(normal: Normal) -> float:
    """Roughly, the least share of its spread that levels and other columns leave of a column."""
    m, varying = normal.origin.shape[1], np.flatnonzero(normal.spread[0, 1:]) + 1
    gram = linalg.unpack(normal.sums[0, 0], m, m)[np.ix_(varying, varying)]
    sizes = np.sqrt(normal.spread[0, varying])
    return float(np.linalg.eigvalsh(gram / sizes / sizes[:, None], "U").min(initial=1))


def _components(sizes: list[int], pairs: dict[tuple[int, int], Pairs]) -> list[Codes]:
    """For each level, its part of the graph of pairs. Effects compare only within a part."""
    if not pairs:
        return [np.zeros(sizes[0], np.int32)]
    starts = np.cumsum([0, *sizes])
    parts = np.arange(starts[-1], dtype=np.int32)
    for g in range(1, len(sizes)):
        connect(parts, pairs[0, g].i, pairs[0, g].j, starts[g])
    number_trees(parts)
    return np.split(parts, starts[1:-1])


def _nested(left: list[Floats], pairs: dict[tuple[int, int], Pairs]) -> list[tuple[int, int]]:
    """The factors (f, g) for which each level of f meets only one of g."""
    result = []
    for (f, g), pair in pairs.items():
        alive = np.count_nonzero((left[f] > 0).take(pair.i) & (left[g] > 0).take(pair.j))
        result += [(a, b) for a, b in ((f, g), (g, f)) if alive == np.count_nonzero(left[a])]
    return result
