"""Ridge regression from the state: the penalty goes on the Gram matrix's diagonal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fastols.batch import Floats
from fastols.errors import OptionError
from fastols.kernel import linalg, moments
from fastols.solve import direct, inverses, redundancy
from fastols.solve.coding import Coding
from fastols.solve.normal import Normal
from fastols.solve.solution import Penalty, Solution
from fastols.state.table import cell, diagonal

REACH = 1e10  # of one factorisation, as λ / λ₀: each step of refinement still gains five digits
LARGEST = 1e100
FAINTEST = 1e-100  # that starts a path; the inverse for a smaller one may overflow
FEW_COLUMNS = 64  # which take no longer to factorise than fewer rows would


def check_penalties(ridge: Any) -> list[float]:
    """One penalty or several, as a list."""
    if type(ridge) is float and 0 <= ridge <= LARGEST:
        return [ridge]
    values = list(ridge) if is_path(ridge) else [ridge[()] if hasattr(ridge, "ndim") else ridge]
    if not values:
        raise OptionError("ridge is empty; give at least one penalty, or 0 for none")
    for value in values:
        if (
            not isinstance(value, Real)
            or isinstance(value, bool)
            or not 0 <= float(value) < math.inf
        ):
            raise OptionError(f"ridge must be a finite number that is not negative, not {value!r}")
        if float(value) > LARGEST:
            raise OptionError(f"ridge must be at most {LARGEST:g}, not {value!r}")
    return [float(value) for value in values]


def is_path(ridge: Any) -> bool:
    sized = hasattr(ridge, "__len__") and getattr(ridge, "ndim", 1) > 0
    return sized and not isinstance(ridge, str | bytes)


def path(
    normal: Normal, coding: Coding, penalties: Sequence[float], standardize: bool, collinear: str
) -> list[Solution]:
    """A solution for each penalty, from one factorisation for every ten decades that they span."""
    direct.check_range(normal, coding)
    found = {0.0: direct.solve(normal, coding, collinear)} if 0 in penalties else {}
    rank = normal.size - (not normal.intercept)
    for penalty, residuals in _walk(normal, penalties, standardize):
        ssr = linalg.quadratic(normal.sums[0], residuals, normal.fitted)[1]
        solution = direct.conclude(normal, coding, residuals, ssr, normal.intercept, rank)
        found[penalty] = solution._replace(penalty=Penalty(penalty, bool(standardize)))
    return [found[penalty] for penalty in penalties]


def coefficients(
    normal: Normal, coding: Coding, penalties: Sequence[float], standardize: bool, collinear: str
) -> Floats:
    """Only those of `path`, stacked."""
    direct.check_range(normal, coding)
    found = {0.0: direct.solve(normal, coding, collinear).coefficients} if 0 in penalties else {}
    for penalty, residuals in _walk(normal, penalties, standardize):
        found[penalty] = linalg.coefficients(residuals, normal.origin, normal.size)
    return np.array([found[penalty] for penalty in penalties])


def _walk(
    normal: Normal, penalties: Sequence[float], standardize: bool
) -> Iterator[tuple[float, Floats]]:
    """Each penalty but 0, with its residuals."""
    left = sorted(set(penalties) - {0})
    while left:
        reach = REACH if left[0] >= FAINTEST else 1
        near = [penalty for penalty in left if penalty <= reach * left[0]]
        solved = _residuals(normal, near, standardize)
        yield from zip(left, solved, strict=False)
        left = left[len(solved) :]


def penalised(normal: Normal, penalty: float, standardize: bool) -> Normal:
    added = penalty * _units(normal, standardize)
    added[:, 1:] = np.maximum(added[:, 1:], 1e-299)  # or an empty column's pivot has no inverse
    group, column = np.indices(added.shape).reshape(2, -1)
    sums, cells = normal.sums.copy(), cell(normal.origin.shape[1], column, column)
    moments.add_cells(sums, group, cells, np.outer(added, [1, 0]))
    # The penalty is exact, so the input's rounding no longer decides what is redundant.
    return replace(normal, sums=sums, norms=normal.norms / 64, coarse=0 * normal.coarse)


def _units(normal: Normal, standardize: bool) -> Floats:
    """What each column's penalty is multiplied by: 1 or its variance, and 0 for the ones."""
    spread, norms = normal.spread[:, : normal.size], normal.norms[:, : normal.size]
    varies = bool(standardize) & (spread > (linalg.ROUNDING * norms) ** 2)
    units = np.where(varies, spread / norms[:, :1] ** 2, 1)
    units[:, 0] = 0
    return units


def _residuals(normal: Normal, penalties: list[float], standardize: bool) -> list[Floats]:
    """Each target's residual as a combination of columns, for the first penalty or for all."""
    targets, units = normal.origin.shape[1] - normal.size, _units(normal, standardize)[0]
    each = np.repeat(penalties, targets)[:, None]
    short = normal.size > max(FEW_COLUMNS, 2 * normal.rows)
    if short and (found := inverses.of_few_rows(normal, each, units)):
        return _follow(normal, found, each * units)
    first = penalised(normal, penalties[0], standardize)
    least, _, curvature, dependence = direct.regress(first, direct.REFINABLE)
    least, each = least[:targets], each[targets:]
    if dependence is not None:
        # The penalty is lost in the columns' rounding. As it vanishes, ridge tends to least norm.
        redundancy.shorten(least, dependence, np.sqrt(units))
    if dependence is not None or not len(each):
        return [least]
    found = inverses.beyond(curvature, each - penalties[0], units)
    return [least, *_follow(normal, found, each * units)]


def _follow(normal: Normal, found: inverses.Inverses, added: Floats) -> list[Floats]:
    """Refine against the state, with a row `added` to its diagonal for each penalty and target."""
    size, gram, m = normal.size, normal.sums[0], normal.origin.shape[1]
    kept, count = normal.fitted, len(added) // (m - size)
    residuals = np.zeros((len(added), 2, m))
    residuals[:, 0, size:] = np.tile(np.eye(m - size), (count, 1))
    gradient = np.tile(linalg.quadratic(gram, residuals[: m - size], kept)[0], (count, 1))
    # Under a faint penalty, rounding would leak into an empty column and never show in the gain.
    before, filled = np.inf, diagonal(normal.sums, m)[:, :size] != 0
    while True:
        gain = linalg.descend(gram, residuals, found.times(gradient) * filled, gradient)
        if not 1e-28 < gain < before / 4:
            return list(residuals.reshape(count, m - size, 2, m))
        gradient = linalg.quadratic(gram, residuals, kept)[0] + added * residuals[:, 0, :size]
        before = gain
