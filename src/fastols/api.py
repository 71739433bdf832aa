"""The one-line interface: build an accumulator, feed it, solve."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy
import threadpoolctl

from fastols import iterative
from fastols.accumulator import Accumulator
from fastols.errors import check_choice
from fastols.given import Given
from fastols.kernel import isa
from fastols.machine import VERSION, default_threads
from fastols.result import robust
from fastols.result.solving import COLLINEAR
from fastols.solve.ridge import check_penalties, is_path
from fastols.solve.solution import Penalty

_MANY_PASSES = "the iterative solver reads the data many times"


def fit(
    X: Any,
    y: Any = None,
    *,
    intercept: bool = True,
    weights: Any = None,
    weight_type: str = "analytic",
    missing: str = "raise",
    collinear: str = "minnorm",
    by: Any = None,
    cov_type: str = "nonrobust",
    cluster: Any = None,
    ridge: float = 0.0,
    standardize: bool = False,
    solver: str = "auto",
    tol: float = 1e-10,
    max_passes: int = 10_000,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit y on the columns of X by least squares, in one pass, and return a `Fit`.

    Args:
        X: An array, a SciPy sparse matrix, a frame of numbers, the path of a .npy file, or a Zarr
            or HDF5 array. Or, with no `y`, chunks: an iterable of (X, y) or (X, y, weights), or a
            function returning one.
        y: One target, or a column for each of several.
        intercept: Whether to add a column of ones.
        weights: A weight for each row. Rows of weight zero do not count.
        weight_type: "analytic" for inverse variances, or "frequency" for counts of repeated rows.
        missing: Whether a NaN is an error ("raise"), or its row is left out ("drop").
        collinear: What to do about redundant columns: the solution of least norm ("minnorm"),
            NaN for the later ones ("drop"), or an error ("raise").
        by: An array of keys, or several. The result is then `GroupFits`, a fit for each key.
        cov_type: "HC0" to "HC3" for robust errors, which take a second pass.
        cluster: One or two arrays of labels, for clustered errors.
        ridge: A penalty on the squared coefficients, as scikit-learn's alpha.
        standardize: Whether that penalty applies to columns scaled to unit variance.
        solver: "direct" solves the normal equations. "iterative" runs LSMR, which reads the data
            many times, needs no X'X and gives no standard errors. "auto" takes it past 5,000
            columns, and for a narrower ridge fit if it is quicker and proves accurate.
        tol: The relative gradient at which the iterative solver stops.
        max_passes: How often it may read the data for each target.
        threads: By default, the cores that the process may use. It changes no bit of the result.
        progress: Whether to show a bar. By default, on a terminal and after a second.
    """
    accumulator = Accumulator(
        intercept=intercept,
        weight_type=weight_type,
        missing=missing,
        threads=threads,
        progress=progress,
    )
    given = accumulator._given(X, y, weights, by, cluster, None, None)
    return _run(
        accumulator, given, collinear, cov_type, ridge, standardize, solver, tol, max_passes
    )


def ols(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    weight_type: str = "analytic",
    missing: str = "drop",
    collinear: str = "drop",
    by: str | Sequence[str] | None = None,
    cov_type: str = "nonrobust",
    cluster: str | Sequence[str] | None = None,
    ridge: float = 0.0,
    standardize: bool = False,
    solver: str = "auto",
    tol: float = 1e-10,
    max_passes: int = 10_000,
    csv: Mapping[str, Any] | None = None,
    filesystem: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit a formula such as "price ~ area + log(age) + city" to a table, in one pass.

    Args:
        formula: See docs/formulas.md.
        data: A path, glob, folder or list of Parquet, CSV or Arrow files; a frame, or anything
            that exports Arrow data; a dict of columns; an iterable of frames, or a function
            returning one.
        weights, by, cluster: Names of columns.
        csv: Any of delimiter, decimal, thousands, encoding, skip, footer, na_values and text.
        filesystem: A pyarrow or fsspec file system that holds the paths.

    The other options are those of `fit`.
    """
    accumulator = Accumulator(
        formula,
        by=by,
        weights=weights,
        weight_type=weight_type,
        missing=missing,
        csv=csv,
        filesystem=filesystem,
        threads=threads,
        progress=progress,
    )
    given = accumulator._given(data, None, None, None, cluster, None, None)
    return _run(
        accumulator, given, collinear, cov_type, ridge, standardize, solver, tol, max_passes
    )


def _run(
    accumulator: Accumulator,
    given: Given,
    collinear: str,
    cov_type: str,
    ridge: float,
    standardize: bool,
    solver: str,
    tol: float,
    max_passes: int,
) -> Any:
    """Check what can be checked before any row is read; then feed, solve, and read again."""
    check_choice("collinear", collinear, COLLINEAR)
    iterative.check_options(solver, tol, max_passes)
    recipe, penalties = accumulator._recipe, check_penalties(ridge)
    path = is_path(ridge)
    kind = robust.choose(cov_type, len(given.clusters), recipe.absorbs, path or any(penalties))
    obstacle = partial(iterative.obstacle, recipe, given, kind, collinear, path)
    if solver == "iterative":
        if what := obstacle():
            raise iterative.refusal(what)
        given.require_rereadable(_MANY_PASSES)
    elif kind != "nonrobust":
        given.require_rereadable()

    model = given.bind(recipe)
    if solver == "auto" and iterative.too_wide(given, model) and not obstacle():
        given.require_rereadable(f"the columns are too many for X'X, so {_MANY_PASSES}")
        solver = "iterative"
    if solver == "iterative" or (solver == "auto" and penalties[0] and not obstacle()):
        job = given, model, Penalty(penalties[0], standardize), tol, max_passes, accumulator._drop
        found = iterative.fit(*job) if solver == "iterative" else iterative.attempt(*job)
        if found is not None:
            return found
    accumulator._ingest(given, model)
    result = accumulator.solve(collinear=collinear, ridge=ridge, standardize=standardize)
    return result if kind == "nonrobust" else result._with_errors(given, kind)


def show_config() -> None:
    """Print the version, instruction set, threads and BLAS, as a bug report should give them."""
    libraries = {
        f"{info['internal_api']} {info['version']} ({info.get('architecture', 'any processor')})"
        for info in threadpoolctl.threadpool_info()
        if info["user_api"] == "blas"
    }
    print(f"fastols {VERSION} with NumPy {np.__version__} and SciPy {scipy.__version__}")
    print(f"instruction set: {isa.chosen} (available: {', '.join(isa.available())})")
    print(f"threads: {default_threads()}")
    print(f"BLAS: {', '.join(sorted(libraries)) or 'unknown'}")
