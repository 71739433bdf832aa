"""The iterative solver: when it runs, and what it refuses. docs/wide.md gives the reasoning.

The rest of this package needs SciPy's sparse solvers, which are slow to import.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastols.batch import Batch
from fastols.errors import OptionError, check_choice, listing
from fastols.given import Arrays, Given
from fastols.machine import memory
from fastols.model import Model
from fastols.parallel import Source
from fastols.recipe import Recipe
from fastols.result.fit import Fit
from fastols.solve.solution import Penalty
from fastols.sources.sparse import is_sparse

WIDEST = 5000  # columns that "auto" solves directly, in about 1.5 GB
FEWEST_PASSES = 100  # in which an attempt is likely to succeed


def check_options(solver: str, tol: float, max_passes: int) -> None:
    check_choice("solver", solver, ("auto", "direct", "iterative"))
    if not (isinstance(tol, (float, Real)) and 0 < tol < 1):
        raise OptionError(f"tol must be a number between 0 and 1, not {tol!r}")
    if not (isinstance(max_passes, (int, Integral)) and max_passes > 0):
        raise OptionError(f"max_passes must be a whole number of at least 1, not {max_passes!r}")


def obstacle(recipe: Recipe, given: Given, errors: str, collinear: str, path: bool) -> str | None:
    """Something that was asked for and that only the direct solver gives."""
    asked = {
        "a fit for each group (by=)": recipe.by or given.by,
        "absorbed effects": recipe.absorbs,
        "robust or clustered errors": errors != "nonrobust",
        "several ridge penalties": path,
        f"the test of rank behind collinear={collinear!r}": collinear == "raise"
        or (collinear == "drop" and recipe.formula is None),
    }
    return next((name for name, wanted in asked.items() if wanted), None)


def refusal(what: str) -> OptionError:
    return OptionError(f'the iterative solver does not offer {what}. Use solver="direct".')


def too_wide(given: Given, model: Model | Recipe) -> bool:
    """Whether "auto" iterates. A model with factors never does."""
    if isinstance(given, Arrays):
        width = given.width()
        # Asking for the machine's memory is slow, and any has enough for a thousand columns.
        return width > WIDEST or (width > 1000 and 64 * (width + 1) ** 2 > memory())
    return isinstance(model, Model) and not model.factors and len(model.terms) > WIDEST


def fit(
    given: Given, model: Model | Recipe, penalty: Penalty, tol: float, max_passes: int, drop: bool
) -> Fit:
    from fastols.iterative.fitting import fit_source

    if isinstance(model, Model) and model.factors:
        raise refusal(f"factors, such as {listing(model.factors)}")
    source, threads, progress = _source(given, model, drop), given.threads, given.progress
    return fit_source(
        source, penalty, tol, max_passes, drop=drop, threads=threads, progress=progress
    )


def attempt(
    given: Given, model: Model | Recipe, penalty: Penalty, tol: float, max_passes: int, drop: bool
) -> Fit | None:
    """A ridge fit that LSMR proves accurate in less time than a direct one would take."""
    passes = _break_even(given.X) if isinstance(given, Arrays) else 0
    if passes < FEWEST_PASSES:
        return None
    from fastols.iterative.fitting import attempt_source

    source, passes = _source(given, model, drop), min(passes, max_passes)
    return attempt_source(source, penalty, tol, passes, drop=drop, threads=given.threads)


def _break_even(X: Any) -> int:
    """The passes over a matrix in memory that take as long as its direct fit; 0 for any other."""
    if not (type(X) is np.ndarray or is_sparse(X)) or X.ndim != 2 or not X.size:
        return 0
    (rows, width), values = X.shape, X.size
    # In nanoseconds, as measured on two cores. Timing them here would make results vary.
    product, value = (5, 1.5) if is_sparse(X) else (0.01, 0.6)
    direct = product * values**2 / rows + 7 * width**2 + 0.003 * width**3
    return int(direct / (value * values + 12 * rows + 100_000))


def _source(given: Given, model: Model | Recipe, drop: bool) -> Callable[[], Source[Batch]]:
    if isinstance(given, Arrays):
        # Made once, since a sparse matrix may have to be turned into rows.
        return cache(partial(replace(given, products=False).batches, model, drop=drop))
    return partial(given.batches, model, drop=drop)
