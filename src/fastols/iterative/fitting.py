"""From a source to a `Fit`, without X'X."""

import math
from collections.abc import Callable
from contextlib import closing

import numpy as np

from fastols.batch import Array, Batch, Floats
from fastols.errors import (
    CollinearityWarning,
    ConvergenceError,
    InterpolationWarning,
    counted,
    listing,
    warn,
)
from fastols.iterative import lsmr
from fastols.iterative.data import Data
from fastols.iterative.nullspace import NullSpace
from fastols.iterative.system import System
from fastols.kernel import linalg
from fastols.machine import serial_blas
from fastols.parallel import Source
from fastols.progress import Progress
from fastols.result.fit import Fit
from fastols.result.report import interpolation_note
from fastols.solve.coding import Coding
from fastols.solve.solution import Convergence, Penalty, Solution


def fit_source(
    source: Callable[[], Source[Batch]],
    penalty: Penalty,
    tol: float,
    max_passes: int,
    *,
    drop: bool,
    threads: int | None,
    progress: bool | None,
) -> Fit:
    with serial_blas(), closing(Progress(None, progress)) as bar:
        data = Data(source, drop, threads, bar)
        system = System(data, penalty)
        outcomes, null = _solve(system, tol, max_passes - data.passes)
        fit = _conclude(system, penalty, outcomes, null)
    worst = max(outcomes, key=lambda outcome: outcome.gradient)
    if not all(outcome.gradient <= tol for outcome in outcomes):
        advice = (
            "Rounding allows no less: raise tol" if worst.stalled else "Raise max_passes or tol"
        )
        error = ConvergenceError(
            f"LSMR reached a relative gradient of {fit.gradient:.2g} in {fit.passes:,} passes, "
            f"short of tol={tol:g}. {advice}, or use a larger ridge. This error's .fit is the last "
            "iterate."
        )
        error.fit = fit
        raise error
    for note in fit._solution.notes:
        warn(note, CollinearityWarning)
    if not fit.df_resid and not penalty.ridge:
        warn(interpolation_note(fit), InterpolationWarning)
    return fit


def attempt_source(
    source: Callable[[], Source[Batch]],
    penalty: Penalty,
    tol: float,
    passes: int,
    *,
    drop: bool,
    threads: int | None,
) -> Fit | None:
    """A fit whose coefficients are within a tenth of `tol`, if so many passes can prove that."""
    with serial_blas():
        data = Data(source, drop, threads, Progress(None, False))
        if data.blurred:
            return None
        system, targets, outcomes = System(data, penalty), data.model.targets, []
        for t in range(targets):
            if not (outcome := lsmr.prove(system, t, tol / 10, passes // targets)):
                return None
            outcomes.append(outcome)
        return _conclude(system, penalty, outcomes, None, proven=True)


def _solve(system: System, tol: float, passes: int) -> tuple[list[lsmr.Outcome], NullSpace | None]:
    """Fit each target in so many passes, and then attend to any columns that may be redundant."""
    data, targets, start = system.data, system.data.model.targets, system.data.passes
    outcomes = [lsmr.solve(system, t, tol, passes) for t in range(targets)]
    converged = all(outcome.gradient <= tol for outcome in outcomes)
    if not converged or system.shortest or system.faint.sum() < 2:
        return outcomes, None

    def left() -> int:
        return start + passes * targets - data.passes

    # At the pace of the fits, a few times what the search should take.
    pace = (data.passes - start) / targets / -math.log10(tol)
    null = NullSpace(system, min(100 + int(50 * pace), left()))
    for t, outcome in enumerate(outcomes):
        if null.settled and null.columns.any():
            z = null.shorten(outcome.z, t, tol, left() - 1)
            if z is not None:
                outcomes[t] = lsmr.solve(system, t, tol, left(), outcome._replace(z=z))
    return outcomes, null


def _conclude(
    system: System,
    penalty: Penalty,
    outcomes: list[lsmr.Outcome],
    null: NullSpace | None,
    proven: bool = False,
) -> Fit:
    data, width, model = system.data, system.regressors, system.data.model
    coding, sample = Coding(model, {}), data.sample
    coefficients = _coefficients(system, outcomes).take(coding.numeric[: coding.size], axis=2)
    rank = width if penalty.ridge else min(int(system.live.sum()), data.rows - model.intercept)
    constant = system.pivot is not None and not system.slack
    centred, tss = model.intercept or constant, data.spread[width:].copy()
    if not centred:
        tss += data.weight * (data.shift[width:] + data.offset[width:]) ** 2
    none = np.zeros(coding.size, bool)
    solution = Solution(
        "lsmr",
        coefficients,
        blank=none,
        unidentified=none,
        rank=rank + model.intercept,
        ssr=np.array([outcome.ssr for outcome in outcomes]),
        tss=tss,
        centred=centred,
        notes=_redundancy(system, penalty, null),
        penalty=penalty if penalty.ridge else None,
        convergence=Convergence(data.passes, max(each.gradient for each in outcomes), proven),
    )
    return Fit(coding, solution, sample)


def _coefficients(system: System, outcomes: list[lsmr.Outcome]) -> Floats:
    """The intercept is in double-double, so that a large offset costs predictions no digits."""
    data, size = system.data, system.regressors + 1
    residuals = np.zeros((len(outcomes), 2, size + len(outcomes)))
    for t, outcome in enumerate(outcomes):
        slopes = system.unscale(outcome.z, t)[0]
        residuals[t, 0, 0] = system.offset @ slopes - data.offset[system.regressors + t]
        residuals[t, 0, 1:size], residuals[t, 0, size + t] = system.widened(-slopes), 1
    coefficients = linalg.coefficients(residuals, np.append(0, data.shift)[None], size)
    if not data.model.intercept:
        coefficients[:, :, 0] = 0
    return coefficients


def _redundancy(system: System, penalty: Penalty, null: NullSpace | None) -> tuple[str, ...]:
    """What can be told of it without the rank, as one note."""

    def named(columns: Array) -> str:
        names = [system.data.model.columns[j] for j in np.flatnonzero(columns)[:8]]
        return listing(names) + ", among others" * int(columns.sum() > 8)

    shortest = (
        "Many fit equally well, and these are the ones of minimum norm, which depend on the "
        "columns' units. Consider ridge=."
    )
    parts, dead = [], ~system.widened(system.live)
    tied = system.widened(null.columns) if null else np.zeros(0, bool)
    if null and not null.settled:
        which = f"The columns {named(tied)} are" if tied.any() else "Columns may be"
        parts.append(
            f"{which} redundant, or nearly so. Other coefficients would then fit as well as these, "
            "which may not be the ones of minimum norm. Consider a larger ridge."
        )
    elif tied.any() and not penalty.ridge:
        parts.append(
            f"The columns {named(tied)} depend on each other, so the data cannot identify "
            f"their coefficients. {shortest}"
        )
    if system.shortest and not penalty.ridge:
        rows = counted(system.data.rows, "row")
        parts.append(
            f"{rows} cannot identify the coefficients of {system.regressors:,} columns. {shortest}"
        )
    elif dead.any() and not penalty.ridge:
        parts.append(
            f"{counted(dead.sum(), 'column')} with no variation cannot be told from a constant, so "
            f"the coefficient is left at 0: {named(dead)}."
        )
    return (" ".join(parts),) if parts else ()
