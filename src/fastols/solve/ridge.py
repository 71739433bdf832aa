"""Ridge regression from the state: the penalty goes on the Gram matrix's diagonal.

A path needs (G + λU)⁻¹ for many λ, where U is diagonal. Factor it for the least of them, λ₀, as
W'W, and let W U W' = Q M Q'. Then (G + λU)⁻¹ = W'Q (I + (λ - λ₀) M)⁻¹ Q'W. The matrix in the middle
has a condition number of at most λ / λ₀, however collinear or badly scaled the columns are, which
is not so for the eigenvalues of G itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import blas, eigh

from fastols.batch import Floats
from fastols.errors import OptionError
from fastols.kernel import linalg, moments
from fastols.solve import direct, redundancy
from fastols.solve.coding import Coding
from fastols.solve.normal import Normal
from fastols.solve.solution import Curvature, Penalty, Solution
from fastols.state.table import cell

REACH = 1e10  # of one factorisation, as λ / λ₀: each step of refinement still gains five digits
LARGEST = 1e100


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
        kept = np.arange(normal.size) >= (not normal.intercept)
        ssr = linalg.quadratic(normal.sums[0], residuals, kept)[1]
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
        near = [penalty for penalty in left if penalty <= REACH * left[0]]
        solved = _residuals(normal, near, standardize)
        yield from zip(left, solved, strict=False)
        left = left[len(solved) :]


def penalised(normal: Normal, penalty: float, standardize: bool) -> Normal:
    added = penalty * _units(normal, standardize)
    group, column = np.indices(added.shape).reshape(2, -1)
    sums, diagonal = normal.sums.copy(), cell(normal.origin.shape[1], column, column)
    moments.add_cells(sums, group, diagonal, np.outer(added, [1, 0]))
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
    first = penalised(normal, penalties[0], standardize)
    least, _, curvature, dependence = direct.regress(first, direct.REFINABLE)
    least = least[: normal.origin.shape[1] - normal.size]
    if dependence is not None:
        # The penalty is lost in the columns' rounding. As it vanishes, ridge tends to least norm.
        redundancy.shorten(least, dependence)
    if dependence is not None or len(penalties) == 1:
        return [least]
    return [least, *_follow(normal, curvature, penalties, _units(normal, standardize)[0])]


def _follow(normal: Normal, curvature: Curvature, penalties: list[float], units: Floats) -> Floats:
    """Solve for the later penalties at once by the first's factor, and refine against the state."""
    size, gram, m = normal.size, normal.sums[0], normal.origin.shape[1]
    root = curvature.centred * np.sqrt(units)
    values, vectors = eigh(_times(root, root.T), check_finite=False, driver="evd")
    basis = _times(vectors.T, curvature.centred)
    each = np.repeat(penalties[1:], m - size)[:, None]
    shrink = 1 / (1 + (each - penalties[0]) * np.maximum(values, 0))
    residuals = np.zeros((len(each), 2, m))
    residuals[:, 0, size:] = np.tile(np.eye(m - size), (len(penalties) - 1, 1))
    before = np.inf
    while True:
        gradient = linalg.quadratic(gram, residuals, curvature.kept)[0]
        gradient += each * units * residuals[:, 0, :size]
        step = _times(_times(gradient, basis.T) * shrink, basis)
        gain = linalg.descend(gram, residuals, step, gradient)
        if not 1e-28 < gain < before / 4:
            return residuals.reshape(-1, m - size, 2, m)
        before = gain


def _times(a: Floats, b: Floats) -> Floats:
    """a @ b by SciPy's BLAS. NumPy's has threads of its own, which would spin against these."""
    product: Floats = blas.dgemm(1.0, b.T, a.T).T
    return product
