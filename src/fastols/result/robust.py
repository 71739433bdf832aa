"""Robust covariances, from a second pass through the same kernel.

Each is inv(X'X) M inv(X'X). For HC0 to HC3, M is the Gram matrix of X with the squared residuals
as weights. For clusters it is the Gram matrix of the sums by cluster of X, with the residuals as
weights. So both are states, with factors and groups handled as in the first pass. M is returned in
the coordinates that make X'X the identity, where the sandwich does not square the condition number.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastols.batch import Array, Floats, Index
from fastols.errors import DataError, OptionError, check_choice, counted, listing
from fastols.given import Given
from fastols.kernel import linalg, moments
from fastols.machine import serial_blas
from fastols.result.linear import Linear
from fastols.result.scores import GROUP, Scorer, Scores, cluster_key, score_layouts
from fastols.solve.coding import Coding
from fastols.solve.margins import sums_by
from fastols.solve.normal import assemble
from fastols.solve.solution import SMALL
from fastols.state.state import State
from fastols.state.table import diagonal

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


class Covariance(NamedTuple):
    """Arrays have a first axis for the groups."""

    kind: str
    middle: Floats  # (groups, targets, size, size); NaN for a group where it is undefined
    df: Floats  # of the t and F tests
    clusters: tuple[str, ...] = ()
    counts: Index | None = None  # (groups, clusters)

    def take(self, rows: slice) -> "Covariance":
        counts = None if self.counts is None else self.counts[rows]
        return self._replace(middle=self.middle[rows], df=self.df[rows], counts=counts)


@dataclass
class Fitted:
    """What the second pass needs of the first. Arrays have a first axis for the groups."""

    linear: Linear
    origin: Floats
    whitener: Floats  # about the origin
    norms: Floats  # of the columns, roughly
    nobs: Floats
    rank: Array
    ssr: Floats
    tss: Floats


def choose(cov_type: str | None, clusters: int, absorbed: bool, penalised: bool = False) -> str:
    """Check the options, before any row is read."""
    kind = "nonrobust" if cov_type is None else cov_type
    if isinstance(kind, str) and kind.upper() in KINDS:
        kind = kind.upper()
    check_choice("cov_type", kind, KINDS)
    if clusters and kind not in ("nonrobust", "cluster", "HC1"):
        raise OptionError(
            f"clustered errors have one correction, so {kind} cannot go with cluster="
        )
    if kind == "cluster" and not clusters:
        raise OptionError('cov_type="cluster" needs cluster=, with one or two columns')
    if clusters > 2:
        raise OptionError(f"cluster= takes one or two columns, not {clusters}")
    if absorbed and kind in ("HC2", "HC3"):
        raise OptionError(
            f"{kind} needs each row's leverage, which absorbed factors leave unknown. "
            "Use HC1 or cluster=, or write the factors as terms."
        )
    if penalised and (clusters or kind != "nonrobust"):
        raise OptionError("a ridge fit is biased on purpose, so it has no standard errors")
    return "cluster" if clusters else kind


def sandwich(fitted: Fitted, kind: str, given: Given) -> Covariance:
    linear, effects = fitted.linear, fitted.linear.effects
    lone, model, size = linear.groups is None, linear.coding.model, linear.coding.size
    clusters = given.clusters
    # Residuals of about unit size keep their squares in range, whatever the units.
    scale = np.exp2(np.frexp(np.sqrt(fitted.ssr.sum(axis=0) / (fitted.nobs.sum() or 1)))[1])
    scorer = Scorer(linear, kind, tuple(clusters), scale)
    if kind in ("HC2", "HC3"):
        scorer = replace(scorer, origin=fitted.origin, whitener=fitted.whitener)
    scores = given.reduce(model, scorer, drop=True)
    _check_same_rows(fitted, scores, scale, clusters)
    assert scores

    parameters = fitted.rank + (effects.df if effects else 0)
    df = np.where(fitted.nobs > parameters, fitted.nobs - parameters, np.nan)
    if kind != "cluster":
        middle = np.stack([_from_gram(fitted, scorer.coding, s) for s in scores.states], axis=1)
        middle *= _each(fitted.nobs / df if kind == "HC1" else df / df) * scale[:, None, None] ** 2
        middle[sorted(scores.interpolated)] = np.nan
        return Covariance(kind, middle, df)

    ways = [way for n in (1, 2) for way in combinations(range(len(clusters)), n)]
    with serial_blas() if fitted.nobs.sum() > 10_000 and size <= SMALL else nullcontext():
        parts = [[_from_sums(fitted, scorer, s, way) for s in scores.states] for way in ways]
    counts = np.stack([part[0][1] for part in parts], axis=1)
    fewest = counts[:, : len(clusters)].min(axis=1)
    if lone and fewest[0] < 2:
        raise DataError(
            f"{clusters[counts[0].argmin()]!r} has a single cluster, and clustered errors need at "
            "least two (and are reliable from about 50)"
        )
    if effects:
        # As in fixest: effects nested in a cluster cost nothing, and the fewest clusters count.
        nested = [
            levels for levels in effects.levels if scores.is_nested(levels, effects, clusters)
        ]
        parameters = parameters - sum(len(levels) - 1 for levels in nested)
    middle = np.zeros((len(df), model.targets, *fitted.whitener.shape[1:]))
    for way, part, count in zip(ways, parts, counts.T, strict=True):
        count = np.where(fewest > 1, fewest if effects else count, np.nan)
        factor = (-1) ** (len(way) + 1) * count / (count - 1)
        middle += _each(factor) * np.stack([matrix for matrix, _ in part], axis=1)
    residual_df = np.where(np.isnan(df), np.nan, fitted.nobs - parameters)
    middle *= _each((fitted.nobs - 1) / residual_df) * scale[:, None, None] ** 2
    df = np.where(fewest > 1, fewest - 1.0, np.nan)
    return Covariance(kind, middle, df, tuple(clusters), counts[:, : len(clusters)])


def _each(values: Array) -> Array:
    return values[:, None, None, None]


def _check_same_rows(
    fitted: Fitted, scores: Scores | None, scale: Floats, clusters: tuple[str, ...]
) -> None:
    """Any change to a number that matters changes the count or the sum of squared residuals."""
    coding = fitted.linear.coding
    nobs, seen = fitted.nobs.sum(), scores.nobs if scores else 0
    difference = f"they have {counted(seen, 'usable row')}, and the fit has {nobs:,.0f}"
    if scores and seen == nobs:
        ssr, again = fitted.ssr.sum(axis=0), scores.ssr * scale**2
        plain, whole = _magnitudes(fitted, scores.weight)
        slack = 2e-11 * np.sqrt(ssr) + 1e-13 * plain
        # The first pass got its sum from moments, whose rounding is that of the squares.
        allowed = slack * (np.sqrt(again) + np.sqrt(ssr)) + (linalg.ROUNDING / 16 * whole) ** 2
        if (abs(again - ssr) <= allowed).all():
            return
        difference = f"their squared residuals sum to {again.sum():.12g}, and not {ssr.sum():.12g}"
    elif scores and scores.unclustered and seen < nobs:
        raise DataError(
            f"{counted(nobs - seen, 'row')} of the fit had no cluster, for lack of "
            f"{listing(clusters, 'or')}. Fill that in, or give cluster= to the fit itself, which "
            "leaves such rows out."
        )
    elif seen > nobs and (others := set(coding.inputs) - {*coding.model.inputs}):
        difference += f". The fit also left out rows that lack {listing(sorted(others), 'or')}"
    raise DataError(
        f"these are not the data that were fitted, or they changed between the passes: {difference}"
    )


def _magnitudes(fitted: Fitted, weight: float) -> tuple[Floats, Floats]:
    """For each target, the norm of the terms that residuals take in float64, and that of all.

    The numeric terms are summed in double-double, but those of factors are added plainly.
    """
    linear, effects, size = fitted.linear, fitted.linear.effects, fitted.linear.coding.size
    slopes, norms = np.nan_to_num(abs(linear.coefficients[:, :, 0])), np.nan_to_num(fitted.norms)
    if linear.groups is None:  # a lone fit has only a guess at its weight
        origin = effects.origin[:size] if effects else fitted.origin
        norms = np.maximum(norms, np.sqrt(weight) * abs(origin))
    terms = slopes * norms[:, None]
    plain = np.sqrt(fitted.tss) + terms[:, :, linear.coding.numeric[:size] < 0].sum(axis=2)
    for means in effects.means if effects else ():
        largest = np.sqrt(weight) * np.maximum(means.max(axis=1), -means.min(axis=1))
        plain += largest[size:] + slopes[0] @ largest[:size]
    return np.hypot.reduce(plain, axis=0), np.hypot.reduce(plain + terms.sum(axis=2), axis=0)


def _groups_of(state: State, codes: Array) -> Index:
    return state.levels[GROUP].labels[codes] if state.model.by else np.zeros(len(codes), np.int64)


def _from_gram(fitted: Fitted, coding: Coding, state: State) -> Floats:
    """W M W', by way of the double-double Cholesky factor of M."""
    rows, size = state.base.used(), coding.size
    group = _groups_of(state, state.base.keys[rows].sum(axis=1))
    origin, sums = assemble(state, coding, rows)
    target = origin.copy()
    target[:, :size] = fitted.origin[group]
    moments.move(origin, sums, target)
    # Only what double-double itself cannot resolve is left out of the factor.
    m = origin.shape[1]
    norms = np.sqrt(abs(diagonal(sums, m))) / 16
    upper = linalg.eliminate(sums, origin, norms, np.zeros(m, np.uint8), size, True)[0]
    root = upper @ fitted.whitener[group].mT
    middle = np.zeros(fitted.whitener.shape)
    middle[group] = root.mT @ root
    return middle


def _from_sums(
    fitted: Fitted, scorer: Scorer, state: State, way: tuple[int, ...]
) -> tuple[Floats, Index]:
    """For each group, the Gram matrix of its clusters' whitened sums, and their number."""
    from scipy import sparse  # slow to import

    coding, size, key = scorer.coding, scorer.coding.size, cluster_key(way)
    layouts = score_layouts(coding, key, absorbed=bool(fitted.linear.effects))
    table, cells = sums_by(state, layouts, coding, key, size)
    group, middle = _groups_of(state, table.keys[:, 0]), np.zeros(fitted.whitener.shape)
    shape = len(table), size
    dummies = [sparse.csr_array((v[:, 0], (row, column)), shape) for row, column, v in cells]
    indicator, used = coding.numeric[:size] < 0, table.used()
    origin = np.ascontiguousarray(fitted.origin[:, ~indicator])
    step = max(1, 2**17 // (min(size, 128) if len(middle) == 1 else size * size))
    for start in range(0, len(used), step):
        part = used[start : start + step]
        plain = table.sums.take(part, axis=0)
        if (effects := fitted.linear.effects) and scorer.deferred is not None:
            means = effects.means[scorer.deferred][:size].take(table.keys[part, 0], axis=1)
            moments.shift_sums(plain, means.T.copy())
        elif origin.any():
            moments.shift_sums(plain, origin.take(group[part] if len(origin) > 1 else [0], axis=0))
        sums = plain[:, 0]
        if dummies:
            numbers, sums = sums, np.zeros((len(part), size))
            for block in dummies:
                sums += block[part].toarray()
            sums[:, ~indicator] = numbers
            sums[:, indicator] -= sums[:, :1] * fitted.origin[group[part]][:, indicator]
        if len(middle) == 1:
            white = sums @ fitted.whitener[0].T
            middle += white.T @ white
        else:
            white = np.einsum("ijk,ik->ij", fitted.whitener[group[part]], sums)
            np.add.at(middle, group[part], white[:, :, None] * white[:, None, :])
    return middle, np.bincount(group[used], minlength=len(middle))
