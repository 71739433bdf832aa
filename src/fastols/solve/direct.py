"""Solving the normal equations: a Cholesky factor, then `cho_solve` refined against the state.

The factor is LAPACK's where float64 is plainly enough. Otherwise it comes from elimination in
double-double, which also decides the rank. docs/method.md gives the reasoning.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, lapack

from fastols.batch import Array, Floats
from fastols.errors import DataError
from fastols.kernel import linalg
from fastols.solve import redundancy
from fastols.solve.coding import Coding
from fastols.solve.normal import Normal
from fastols.solve.solution import SMALL, Curvature, Solution, blas_for
from fastols.state.table import diagonal

# Scaled condition numbers up to which a float64 factor serves
WELL_CONDITIONED = 1e4  # leaves standard errors twelve digits
REFINABLE = 1e9  # for coefficients alone: each step of refinement gains them about five


class Elimination(NamedTuple):
    """See `linalg.eliminate`."""

    upper: Floats
    lower: Floats
    whitener: Floats
    residuals: Floats
    squares: Floats
    kept: Array


def eliminate(normal: Normal) -> Elimination:
    return Elimination(
        *linalg.eliminate(
            normal.sums, normal.origin, normal.norms, normal.coarse, normal.size, normal.intercept
        )
    )


def solve(normal: Normal, coding: Coding, collinear: str) -> Solution:
    """Solve a stack of one."""
    targets = coding.model.targets
    with blas_for(normal.size):
        residuals, ssr, curvature, dependence = regress(normal)
    centred = normal.intercept or bool(ssr[-1] < 1e-24 * normal.sums[0, 0, 0])
    residuals, ssr, rank = residuals[:targets], ssr[:targets], np.count_nonzero(curvature.kept)
    if dependence is None:
        return conclude(normal, coding, residuals, ssr, centred, int(rank), curvature)

    notes = (redundancy.explain(dependence, normal, coding, collinear),)
    if collinear == "minnorm":
        _shorten(normal, residuals, dependence)
    solution = conclude(normal, coding, residuals, ssr, centred, int(rank), curvature)
    if collinear == "minnorm":
        involved = np.logical_or.reduce(dependence.involved)
        return solution._replace(method="lstsq", unidentified=involved, notes=notes)
    mark_unseen(solution.coefficients[None], normal, coding)
    blank = np.isin(np.arange(normal.size), dependence.column)
    return solution._replace(blank=blank, unidentified=blank, notes=notes)


def _shorten(normal: Normal, residuals: Floats, dependence: redundancy.Dependence) -> None:
    """Move to the solution of minimum norm, from a basis that is near it.

    That solution favours columns in large units. Reaching it from small ones would cancel.
    """
    size, m = normal.size, normal.origin.shape[1]
    if abs(dependence.null[:, 1:]).max() > 100:
        order = np.arange(m)
        order[1:size] = 1 + np.argsort(-diagonal(normal.sums, m)[0, 1:size], kind="stable")
        others, _, _, among = regress(normal.reordered(order))
        if among is not None and len(among.column) == len(dependence.column):
            redundancy.shorten(others, among)
            residuals[:, :, order] = others[: len(residuals)]
            return
    redundancy.shorten(residuals, dependence)


def regress(
    normal: Normal, limit: float = WELL_CONDITIONED
) -> tuple[Floats, Floats, Curvature, redundancy.Dependence | None]:
    """The combination of columns that is each target's residual, and its sum of squares.

    Without an intercept the ones are a last target, which tells whether the columns span them.
    """
    size, m = normal.size, normal.origin.shape[1]
    origin, spread = normal.origin[0, :size], normal.spread[0, :size]
    dependence = None
    if size > SMALL and (upper := _factor_in_float64(normal, limit)) is not None:
        curvature = Curvature(origin, upper, normal.fitted, spread)
        residuals = np.zeros((m - size, 2, m))
        residuals[:, 0, size:] = np.eye(m - size)
    else:
        e = eliminate(normal)
        upper, kept, residuals = e.upper[0], e.kept[0], e.residuals[0]
        if (rank := np.count_nonzero(kept)) < size:
            upper = upper * kept + np.diag(~kept)
        if rank < size - (not normal.intercept):
            dependence = redundancy.find(normal, e.lower, e.squares, e.kept)
        curvature = Curvature(origin, upper, kept, spread, e.whitener[0])
    if not normal.intercept:
        residuals = np.pad(residuals, ((0, 1), (0, 0), (0, 0)))
        residuals[-1, 0, 0] = 1
    return residuals, refine(normal.sums[0], curvature, residuals), curvature, dependence


def conclude(
    normal: Normal,
    coding: Coding,
    residuals: Floats,
    ssr: Floats,
    centred: bool,
    rank: int,
    curvature: Curvature | None = None,
) -> Solution:
    size = normal.size
    about_mean = centred or coding.model.absorbed
    tss = normal.spread[0, size:] if about_mean else normal.norms[0, size:] ** 2
    coefficients, none = linalg.coefficients(residuals, normal.origin, size), np.zeros(size, bool)
    return Solution("cho_solve", coefficients, none, none, rank, ssr, tss, centred, curvature)


def mark_unseen(coefficients: Floats, normal: Normal, coding: Coding) -> None:
    """Make predictions NaN for combinations of levels that no row had."""
    for run in () if coding.model.absorbed else coding.dummies:
        if not run.term.column:
            columns = slice(run.start, run.start + math.prod(run.shape))
            unseen = normal.norms[:, None, None, columns] == 0
            np.copyto(coefficients[..., columns], np.nan, where=unseen)


def check_range(normal: Normal, coding: Coding) -> None:
    if normal.tiny[0]:
        name = (coding.names + coding.model.target_names)[normal.tiny[0]]
        raise DataError(
            f"column {name!r} varies by less than about 1e-140, which cannot be squared safely. "
            "Rescale it, or the weights."
        )


def refine(gram: Floats, curvature: Curvature, residuals: Floats) -> Floats:
    """Make combinations of columns orthogonal to the regressors, and return their squares.

    Each step solves for what the double-double gradient says is left. One that is within the
    rounding of float64 is the last, since it leaves only what is within that of double-double.
    """
    factor, before = (curvature.upper.T, True), np.inf
    gradient, _ = linalg.quadratic(gram, residuals, curvature.kept)
    while True:
        step = cho_solve(factor, gradient.T, check_finite=False).T
        gain = linalg.descend(gram, residuals, step, gradient)
        gradient, squares = linalg.quadratic(gram, residuals, curvature.kept)
        if not 1e-28 < gain < before / 4:
            return squares
        before = gain


def _factor_in_float64(normal: Normal, limit: float) -> Floats | None:
    """The Cholesky factor, if the matrix is well conditioned and no column is near its rounding."""
    size = normal.size
    upper = linalg.unpack(normal.sums[0, 0], normal.origin.shape[1], size)
    if not normal.intercept:
        upper[0] = np.arange(size) == 0
    scale = np.sqrt(upper.diagonal())
    noise = linalg.ROUNDING * size * normal.norms[0, 1:size]
    if not (scale[1:] > noise).all():
        return None
    # Below this condition number, the matrix is sure to pass the test of rank.
    sure = 1 / np.max(noise / scale[1:], initial=1 / limit)
    upper /= scale
    upper /= scale[:, None]
    try:
        lower, _ = cho_factor(upper.T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return None
    limit = min(sure, 1e3) if normal.coarse.any() else sure
    if not lapack.dpocon(lower, 1.0, uplo="L")[0] * limit > 1:
        return None
    lower *= scale[:, None]
    return lower.T
