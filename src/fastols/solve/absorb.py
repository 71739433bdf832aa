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
from fastols.kernel.pairs import connect, level_means, measure, number_trees, subtract
from fastols.levels import Levels, ascending
from fastols.machine import require_memory
from fastols.parallel import ahead
from fastols.solve.coding import Coding
from fastols.solve.levelsystem import SHARE, LevelSystem
from fastols.solve.margins import sums_by
from fastols.solve.normal import Normal
from fastols.solve.singletons import Pairs, peel, surviving
from fastols.solve.solution import Effects
from fastols.state.plan import key_of, plan
from fastols.state.state import State
from fastols.state.table import diagonal

ROUNDS = 8
BRISK = 40  # iterations for each strip; more show a condition number past about 10
NEGLIGIBLE = 1e-12  # of a column's norm: what absorbing may leave of one that it explains
HIDDEN = 1e-20  # of the heaviest level: a row so light may lie unseen in three heavy pairs
# What may be left of a column, in shares of its least sum of squares within the levels
EFFECT_ERROR = 1e-24  # which leaves the effects twelve digits
GRAM_ERROR = 1e-13
# And of its whole sum of squares
BELOW_FLOAT64 = 1e-34


def absorb(
    state: State, coding: Coding, normal: Normal, threads: int | None = 1
) -> tuple[Normal, Effects]:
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
    left, alone, gone = peel(counts, tallies, pairs)
    if not left[0].any():
        raise DataError(f"every row is alone in its level of {listing(names, 'or')}")

    threads = threads if sum(len(pair.i) for pair in pairs.values()) > SHARE else 1
    alpha = _project(state, normal, list(sums), pairs, threads)
    del sums  # the largest arrays here
    within = replace(
        normal,
        origin=np.zeros_like(normal.origin),
        intercept=False,
        spread=np.maximum(diagonal(normal.sums, m), 0),
        norms=normal.norms + NEGLIGIBLE / linalg.ROUNDING * np.sqrt(normal.spread),
    )
    links = {(f, g): surviving(pair, gone[f], gone[g]) for (f, g), pair in pairs.items()}
    levels, means, parts = [], [], []
    tss = within.spread[0, coding.size :].copy()
    for f, part in enumerate(_components(sizes, links)):
        labels, used = state.levels[names[f]].labels, np.flatnonzero(left[f])
        used = used[ascending(labels[used])]
        levels.append(Levels(names[f], labels[used]))
        means.append(rowwise.read(Rows([alpha[f]]), used))
        parts.append(part[used])
        tss += _explained(means[-1][coding.size :], tallies[f].take(used, axis=0))
    nested = tuple(
        (names[f], names[g])
        for ends, (i, _) in links.items()
        for f, g in (ends, ends[::-1])
        if len(i) == len(levels[f])  # each level of f meets only one of g
    )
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
    state: State,
    normal: Normal,
    rest: list[Floats],
    pairs: dict[tuple[int, int], Pairs],
    threads: int | None,
) -> list[Floats]:
    """Take the effects out of `normal` and of `rest`, which starts as B, and return α."""
    if not pairs:  # one factor needs only a division
        alpha = [level_means(rest[0], normal.spread[0] > 0)]
        _take_steps(normal, rest, pairs, alpha, threads)
        return alpha
    weights = [sums[:, 0, 0] for sums in rest]
    system, alpha = LevelSystem(weights, pairs, threads), []
    lightest = min(pair.weights[:, 0].min() for pair in pairs.values()) if state.weighted else 1
    if state.weighted and len(rest) > 2:
        lightest = min(lightest, HIDDEN * weights[system.first].max())
    for attempt in range(ROUNDS + 1):
        weak = state.weighted or system.iterations > BRISK * system.strips
        goals = _goals(normal, rest, lightest, weak=weak)
        if np.isinf(goals).all():
            return alpha or [np.zeros_like(sums[:, 0]) for sums in rest]
        if attempt < ROUNDS:
            steps = system.solve([sums[:, 0] for sums in rest], goals)
            _take_steps(normal, rest, pairs, steps, threads)
            alpha = [a + step for a, step in zip(alpha, steps, strict=True)] if alpha else steps
    raise ConvergenceError(
        f"absorbing {listing(state.model.absorbed)} did not converge: their levels are too weakly "
        "connected" + (", as by rows of tiny weight alone" if state.weighted else "")
    )


def _goals(normal: Normal, rest: list[Floats], lightest: float, *, weak: bool) -> Floats:
    """For each column, what the norm of rest / √weight should fall to; infinity if it is done.

    That norm shows the error of the effects. Where levels may be light or weakly linked it shows
    too little, and must fall below the rounding of float64.

    The error of the Gram matrix is the energy of `rest` as currents through the pairs, so at worst
    about that of all of them through the lightest. No link hides from this test.
    """
    varying = normal.spread[0] > 0
    sizes, share = np.sqrt(np.where(varying, normal.spread[0], 1)), _least_share(normal)
    current, squares = sum(measure(sums, varying / sizes) for sums in rest)  # type: ignore[misc]
    norm = np.sqrt(squares)
    excess = np.maximum(
        norm / np.sqrt(max(0 if weak else EFFECT_ERROR * share, BELOW_FLOAT64)),
        current / np.sqrt(lightest) / np.sqrt(max(GRAM_ERROR * share, NEGLIGIBLE**2 / 100)),
    )
    rounding = 1e-27 * normal.norms[0, 0] * np.maximum(normal.norms[0] / sizes, 1)  # of the state
    excess = np.minimum(excess, current / rounding)
    # A round should gain at least two digits, and can gain at most fourteen.
    goals: Floats = np.where(excess > 1, norm * sizes / np.clip(2 * excess, 100, 1e14), np.inf)
    return goals


def _take_steps(
    normal: Normal,
    rest: list[Floats],
    pairs: dict[tuple[int, int], Pairs],
    steps: list[Floats],
    threads: int | None,
) -> None:
    """Z'Z falls by step' B, with B as it was, and by B' step, with B as it becomes."""
    m = normal.origin.shape[1]

    def take(f: int) -> Floats:
        change = np.zeros((m, 2, m))
        moments.add_product(change, steps[f], rest[f])
        change = change.T.copy()
        for (a, b), (i, j, weight, _) in pairs.items():
            if f == a:
                subtract(rest[f], i, j, weight, steps[b])
            elif f == b:
                subtract(rest[f], j, i, weight, steps[a])
        moments.shift_sums(rest[f], steps[f])
        moments.add_product(change, steps[f], rest[f])
        return change

    row, column = np.triu_indices(m)
    cells = np.arange(len(row))
    for change in ahead(take, list(range(len(rest))), threads):
        moments.add_cells(normal.sums, 0 * cells, cells, -change[row, :, column])


def _least_share(normal: Normal) -> float:
    """Roughly, the least share of its spread that levels and other columns leave of a column."""
    m, varying = normal.origin.shape[1], np.flatnonzero(normal.spread[0, 1:]) + 1
    gram = linalg.unpack(normal.sums[0, 0], m, m)[np.ix_(varying, varying)]
    sizes = np.sqrt(normal.spread[0, varying])
    return float(np.linalg.eigvalsh(gram / sizes / sizes[:, None], "U").min(initial=1))


def _components(sizes: list[int], links: dict[tuple[int, int], tuple[Codes, Codes]]) -> list[Codes]:
    """For each level, its part of the graph of pairs. Effects compare only within a part."""
    if not links:
        return [np.zeros(sizes[0], np.int32)]
    starts = np.cumsum([0, *sizes])
    parts = np.arange(starts[-1], dtype=np.int32)
    for g in range(1, len(sizes)):
        connect(parts, *links[0, g], starts[g])
    number_trees(parts)
    return np.split(parts, starts[1:-1])
