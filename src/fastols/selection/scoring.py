"""Test errors from a state that has moments for each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastols.batch import Floats
from fastols.formula.narrowing import terms_within
from fastols.kernel import linalg
from fastols.levels import Levels
from fastols.model import Model
from fastols.result.solving import LONE
from fastols.selection.folds import FOLD
from fastols.solve import ridge
from fastols.solve.coding import Coding, find_reference, used_levels
from fastols.solve.normal import assemble, normal_equations
from fastols.state.groups import indexed, pool
from fastols.state.state import State

COLLINEAR = "minnorm"  # the limit of a vanishing penalty, and scikit-learn's answer


def fold_errors(
    state: State, models: Sequence[Model], penalties: Sequence[float], standardize: bool
) -> Floats:
    """The mean squared error of each model and penalty on each fold, when fitted to the others."""
    whole, rows = replace(state.model, by=()), state.base.used()
    rows = rows[state.levels[FOLD].labels[state.base.keys[rows, 0]].argsort()]
    errors = np.empty((len(models), len(penalties), len(rows)))
    codings: dict[int, Coding] = {}
    for fold in range(len(rows)):
        training = pool(state, indexed(state.base.keys[np.delete(rows, fold)]), whole)
        # A level that only the test rows have gets no column, so they count as the reference.
        levels = factor_levels(training)
        references = tuple(
            (name, wanted)
            for name, wanted in whole.references
            if find_reference(levels[name].labels, wanted) is not None
        )
        for i, model in enumerate(models):
            if model.factors or not fold:
                codings[i] = coding_within(model, replace(whole, references=references), levels)
            coding = codings[i]
            normal = normal_equations(training, coding, LONE)
            coefficients = ridge.coefficients(normal, coding, penalties, standardize, COLLINEAR)
            errors[i, :, fold] = _mean_squares(coefficients, *assemble(state, coding, rows[[fold]]))
    return errors


def factor_levels(state: State) -> dict[str, Levels]:
    return {name: used_levels(state, name) for name in state.model.factors}


def coding_within(model: Model, whole: Model, levels: Mapping[str, Levels]) -> Coding:
    """A model's columns, as the state of a larger one has them."""
    own = {name: levels[name] for name in model.factors}
    return Coding(replace(whole, intercept=model.intercept), own, terms_within(model, whole))


def _mean_squares(coefficients: Floats, origin: Floats, sums: Floats) -> Floats:
    """v'Gv over the rows' weight, for v = [-coefficients, 1], averaged over the targets."""
    count, targets, _, size = coefficients.shape
    residuals = np.zeros((count, targets, 2, size + targets))
    residuals[..., :size], residuals[:, :, 0, size:] = -coefficients, np.eye(targets)
    residuals = residuals.reshape(count * targets, 2, -1)
    linalg.uncentre(residuals[None], -origin)  # from zero to the origin of G
    squares = linalg.quadratic(sums[0], residuals, np.ones(size, bool))[1]
    result: Floats = squares.reshape(count, targets).mean(axis=1) / sums[0, 0, 0]
    return result
