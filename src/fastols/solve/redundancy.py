"""Redundant columns: what they depend on, how to say so, and the solution of minimum norm."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from fastols.batch import Array, Floats, Index
from fastols.errors import DataError, counted, listing
from fastols.kernel import linalg, moments
from fastols.solve.coding import Coding
from fastols.solve.normal import Normal
from fastols.state.table import diagonal

_SHOWN = 5


class Dependence(NamedTuple):
    """One row for each redundant column of each group."""

    group: Index
    column: Index
    null: Floats  # a combination of the centred columns that is zero, with 1 for this column
    involved: Array  # whether it has each of the user's columns in it, the intercept too
    offset: Array  # whether the column was lost only because some of those are far from zero
    residual: Floats  # the norm of the combination, which rounding keeps from being zero


def find(normal: Normal, lower: Floats, squares: Floats, kept: Array) -> Dependence:
    size = normal.size
    group, column = np.nonzero(~kept[:, 1:])
    column += 1
    null, norms = lower[group, column, :size], normal.norms[group, :size]
    spread = np.sqrt(abs(diagonal(normal.sums, normal.origin.shape[1])[group, :size]))
    residual = np.sqrt(squares[group, column])[:, None]
    noise = linalg.ROUNDING * (abs(null) * norms)[:, 1:].sum(axis=1, keepdims=True)

    # A coefficient counts if it contributes more than the residual, and than rounding could.
    involved = abs(null) * spread > np.maximum(4 * residual, noise / 4)
    involved[np.arange(len(column)), column] = True
    null[:, 1:] *= involved[:, 1:]
    reach = np.divide(norms, spread, out=np.zeros_like(norms), where=involved & (spread > 0))
    reach[np.arange(len(column)), column] *= involved[:, 1:].sum(axis=1) > 1
    reach = reach.max(axis=1, keepdims=True)
    constant = null[:, :1] - (null * normal.origin[group, :size]).sum(axis=1, keepdims=True)
    involved[:, :1] = abs(constant) * norms[:, :1] > np.maximum(noise, 4 * residual * reach)
    involved[:, 0] &= normal.intercept
    lost = residual[:, 0] > 1e-9 * spread[np.arange(len(column)), column]
    return Dependence(group, column, null, involved, lost & (reach[:, 0] > 1e4), residual[:, 0])


def probe(normal: Normal, dependence: Dependence) -> Floats:
    """For each group, coefficients that tell whether its rows determine a new row's prediction.

    They do if the new row obeys every dependence among the columns. Each is divided by what
    rounding could leave of it, so a row that gives more than 1 does not. The dependences are added
    with unrelated factors, so that they cannot cancel.
    """
    size, group = normal.size, dependence.group
    norms = normal.norms[group, :size]
    noise = 1e-11 * np.vecdot(abs(dependence.null), norms) + 1e3 * dependence.residual
    factor = (2 + np.cos(dependence.column)) / 3 / np.maximum(noise / norms[:, 0], 1e-150)
    vectors = np.zeros((len(normal.origin), 1, 2, normal.origin.shape[1]))
    np.add.at(vectors[:, 0, 0, :size], group, factor[:, None] * dependence.null)
    linalg.uncentre(vectors, normal.origin)
    return vectors[..., :size]


def shorten(residuals: Floats, dependence: Dependence, scale: Floats | None = None) -> None:
    """Move along the null space to the coefficients of least norm, leaving the intercept out.

    The norm is of the coefficients times `scale`.
    """
    null, size = dependence.null, dependence.null.shape[1]
    used = 1 + np.flatnonzero(dependence.involved[:, 1:].any(axis=0))
    sound = np.setdiff1d(used, dependence.column)
    directions = np.zeros((len(null), 2, residuals.shape[2]))
    scale = np.ones(size) if scale is None else scale
    directions[:, 0, :size] = null / scale[dependence.column, None]
    null = directions[:, 0, :size] * scale
    # The second round removes what rounding left of the first, which mixed units make large.
    for _ in range(2):
        beta = (residuals[:, 0, :size] * scale).T
        if len(null) <= len(sound):
            step = lstsq(null[:, used].T, beta[used], cond=0, check_finite=False)[0]
        elif len(sound):
            # With few rows, it is cheaper to take away a projection on the row space. `beta` gives
            # way to a vector with the same null part, which is small by the second round.
            span = np.zeros((size, len(sound)))
            span[sound, np.arange(len(sound))], span[dependence.column] = 1, -null[:, sound]
            beta, pull = np.zeros_like(beta), null[:, used] @ beta[used]
            beta[dependence.column] = pull
            fitted = span @ lstsq(span[used], beta[used], cond=0, check_finite=False)[0]
            step = pull - fitted[dependence.column]
        else:
            return
        moments.add_product(residuals, np.negative(step, order="C"), directions)


def explain(dependence: Dependence, normal: Normal, coding: Coding, collinear: str) -> str:
    """The text of the warning, which is raised instead if the user asked for that."""
    causes = [_cause(dependence, i, normal, coding) for i in range(len(dependence.column))[:_SHOWN]]
    if rest := [coding.names[column] for column in dependence.column[_SHOWN:]]:
        causes.append(f"likewise {listing(rest)}")
    text = f"{counted(len(dependence.column), 'redundant column')}: {'; '.join(causes)}."
    one = len(dependence.column) == 1
    if collinear == "raise":
        them = "it" if one else "them"
        raise DataError(f'{text} Remove {them}, or choose collinear="drop" or "minnorm".')
    if collinear == "group":
        return f"{text} The coefficients that this group does not identify are NaN."
    if collinear == "drop" and one:
        return f"{text} It is left out of the fit, and its coefficient is NaN."
    if collinear == "drop":
        return f"{text} They are left out of the fit, and their coefficients are NaN."
    return (
        f"{text} Many coefficients fit equally well. These are the ones of minimum norm, and those "
        "that the data do not identify have no standard error."
    )


def _cause(dependence: Dependence, row: int, normal: Normal, coding: Coding) -> str:
    column, involved = dependence.column[row], dependence.involved[row]
    name = coding.names[column]
    others = [coding.names[j] for j in np.flatnonzero(involved) if j != column]
    if not normal.norms[0, column]:
        return f"{name!r} is zero in every row"
    absorbed = listing(coding.model.absorbed)
    if not involved[1:column].any():
        cause = f"absorbed by {absorbed}" if absorbed else "constant, like the intercept"
        return f"{name!r} is {cause}"
    if absorbed:
        return f"{name!r} is a combination of {listing(others)} and the absorbed effects"
    if dependence.offset[row]:
        return (
            f"{name!r} differs from a combination of {listing(others)} by no more than their "
            "rounding, because they are far from zero (centre them first)"
        )
    return (
        f"{name!r} is {'a combination' if len(others) > 1 else 'a multiple'} of {listing(others)}"
    )
