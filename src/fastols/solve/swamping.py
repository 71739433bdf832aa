"""Weights so uneven that double-double loses the light rows beside the heavy ones.

That matters only if the heavy rows cannot determine the fit by themselves. They are then fitted
exactly, so what is left of a regressor and of a target is the light rows' share of their squares.
"""

import numpy as np

from fastols.batch import Floats
from fastols.errors import DataError
from fastols.model import Model
from fastols.solve.direct import eliminate
from fastols.solve.normal import Normal

UNEVEN = np.log(1e10)  # the mean weight over the geometric mean, below which they are not to blame
RESOLVED = 1e-18  # a smaller share of a sum of squares may leave fewer than 11 digits


def check_weights(normal: Normal, tally: Floats, model: Model) -> None:
    """Refuse a stack with such a group. `tally` has each one's rows, and logarithms of weights."""
    size, groups = normal.size, np.flatnonzero(tally[:, 0] >= normal.size)
    rows, logarithms = tally[groups].T
    uneven = np.log(normal.sums[groups, 0, 0] / rows) - logarithms / rows > UNEVEN
    for group in groups[uneven]:
        one = normal.take(slice(group, group + 1))
        e, spread, whole = eliminate(one), one.spread[0], one.norms[0] ** 2
        if model.intercept and not (model.factors or model.absorbed):
            # Then the pass rounds in proportion to the spread, where it has to.
            whole[:size] = np.where(e.kept[0], spread[:size], whole[:size])
        lost = (e.squares[0] < RESOLVED * whole) & (spread > 0)
        if lost[1:size].any() and lost[size:].any():
            raise DataError(
                f"the weights{' of a group' * bool(model.by)} are too uneven: a few rows outweigh "
                "the rest by about 1e18 or more, and cannot determine the fit alone. Lower their "
                "weights: 1e12 times the sum of the others already holds the fit to a row."
            )
