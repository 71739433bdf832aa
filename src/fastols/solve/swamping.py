"""Weights so uneven that double-double loses the light rows beside the heavy ones.

That matters only if the heavy rows cannot determine the fit by themselves. They are then fitted
exactly, so what is left of a regressor and of a target is the light rows' share of their squares.
A regressor of which nothing is left cannot be told from a redundant one, and is reported as such.
"""

import numpy as np

from fastols.batch import Floats, Index
from fastols.errors import DataError
from fastols.solve.direct import eliminate
from fastols.solve.normal import Normal
from fastols.solve.ridge import penalised
from fastols.solve.solution import Penalty
from fastols.state.state import State

UNEVEN = np.log(1e10)  # the mean weight over the geometric mean, below which they are not to blame
# Shares of a sum of squares that may leave fewer than 11 digits
OF_SPREAD = 1e-18
OF_WHOLE = 1e-21  # about zero, where a sound column with a large offset comes near it too


def refuse_swamped(
    state: State, groups: Index, normal: Normal, penalty: Penalty | None, ssr: Floats
) -> None:
    """`groups` are the rows of the base table behind `normal`, and `ssr` has a row for each."""
    model, size, least = state.model, normal.size, OF_SPREAD * normal.spread
    if model.factors or model.absorbed or not model.intercept:  # these are summed about zero
        least = np.maximum(least, OF_WHOLE * normal.norms**2)
    rows, logarithms = state.base.tally[groups].T
    exact = np.flatnonzero((ssr < least[:, size:]).any(axis=1) & (rows >= size))
    mean = normal.sums[exact, 0, 0] / rows[exact]
    for group in exact[np.log(mean) - logarithms[exact] / rows[exact] > UNEVEN]:
        one = normal.take(slice(group, group + 1))
        e = eliminate(penalised(one, *penalty) if penalty and penalty.ridge else one)
        if (e.kept & (e.squares < least[group])[:, :size])[:, 1:].any():
            raise DataError(
                f"the weights{' of a group' * bool(model.by)} are too uneven: a few rows outweigh "
                "the rest by about 1e18 or more, and cannot determine the fit alone. Lower their "
                "weights: 1e12 times the sum of the others already holds the fit to a row."
            )
