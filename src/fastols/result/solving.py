"""From a state to results."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from fastols import feed
from fastols.batch import Floats
from fastols.errors import (
    CollinearityWarning,
    DataError,
    FastOLSWarning,
    InterpolationWarning,
    OptionError,
    check_choice,
    counted,
    listing,
    suggestion,
    warn,
)
from fastols.kernel import linalg, moments
from fastols.model import INTERCEPT, Model, Term
from fastols.recipe import narrow
from fastols.result.fit import Fit
from fastols.result.groupfits import GroupFits
from fastols.result.report import interpolation_note
from fastols.result.sample import no_rows, sample_of
from fastols.solve.coding import Coding, used_levels
from fastols.solve.normal import assemble, normal_equations
from fastols.solve.ridge import check_penalties, is_path, path, penalised
from fastols.solve.solution import Penalty
from fastols.solve.stack import solve_stack
from fastols.solve.swamping import refuse_swamped
from fastols.state.groups import Groups, count_ungrouped
from fastols.state.state import State

COLLINEAR = ("minnorm", "drop", "raise")
LONE = np.zeros(1, np.int64)


def require_rows(state: State | None) -> State:
    if state is None or not np.count_nonzero(state.base.tally):
        raise no_rows(state.dropped.tally[:, 0].sum() if state and state.dropped else 0)
    return state


def codings(state: State, terms: Sequence[str] | None = None) -> tuple[Coding, Coding]:
    """The columns of some terms or all: as the state has them, and as a model of their own."""
    model = state.model
    if terms is None and not model.factors:
        return (_numeric_coding(model),) * 2
    chosen = model.all_terms() if terms is None else _find_terms(model, terms)
    levels = {name: used_levels(state, name) for term in chosen for name in term.factors}
    coding = Coding(model, levels, chosen)
    if terms is None:
        return coding, coding
    return coding, Coding(narrow(model, chosen, model.by), levels, inputs=model.inputs)


def gram(state: State) -> tuple[Floats, Floats]:
    """X'WX and X'Wy about zero, of a state without groups."""
    coding = codings(state)[0]
    origin, sums = assemble(state, coding, LONE)
    moments.move(origin, sums, np.zeros_like(origin))
    upper = linalg.unpack(sums[0, 0], origin.shape[1], origin.shape[1])
    shown = slice(not state.model.intercept, coding.size)
    rows = (upper + np.triu(upper, 1).T)[shown]
    return rows[:, shown], rows[:, coding.size if state.model.flat else slice(coding.size, None)]


def solve(
    state: State | None,
    terms: Sequence[str] | None,
    collinear: str,
    ridge: float | Sequence[float] | Floats,
    standardize: bool,
    threads: int | None,
) -> Fit | GroupFits | Sequence[Fit | GroupFits]:
    """See `Accumulator.solve`."""
    check_choice("collinear", collinear, COLLINEAR)
    penalties, state = check_penalties(ridge), require_rows(state)
    pair = codings(state, terms)
    results: Sequence[Fit | GroupFits]
    if state.model.by:
        results = [
            _solve_groups(state, *pair, collinear, Penalty(value, standardize), threads)
            for value in penalties
        ]
    else:
        results = solve_coded(state, *pair, collinear, penalties, standardize, threads)
    return results if is_path(ridge) else results[0]


def solve_coded(
    state: State,
    source: Coding,
    coding: Coding,
    collinear: str,
    penalties: Sequence[float],
    standardize: bool,
    threads: int | None = 1,
) -> list[Fit]:
    """A fit for each penalty, given the pair that `codings` returns."""
    normal = whole = normal_equations(state, source, LONE)
    effects = None
    if state.model.absorbed:
        from fastols.solve.absorb import absorb  # SciPy's sparse solvers are slow to import

        normal, effects = absorb(state, source, normal, threads)
    solutions = path(normal, coding, penalties, standardize, collinear)
    if state.weighted:
        least = solutions[penalties.index(min(penalties))]
        refuse_swamped(state, LONE, whole, least.penalty, least.ssr[None])
    if effects:
        solutions = [effects.attach(solution) for solution in solutions]
    sample = sample_of(state, LONE)
    fits = [Fit(coding, solution, sample) for solution in solutions]
    for fit in fits:
        for note in fit._solution.notes:
            warn(note, CollinearityWarning)
        if not fit.df_resid and not fit.ridge:
            warn(interpolation_note(fit), InterpolationWarning)
    return fits


def _solve_groups(
    state: State,
    source: Coding,
    coding: Coding,
    collinear: str,
    penalty: Penalty,
    threads: int | None,
) -> GroupFits:
    groups, rows = Groups.of(state)
    normal = normal_equations(state, source, rows)
    stack = solve_stack(penalised(normal, *penalty) if penalty.ridge else normal, threads)
    if state.weighted:
        refuse_swamped(state, rows, normal, penalty, stack.ssr)
    sample, ungrouped = sample_of(state, rows), count_ungrouped(state)
    fits = GroupFits(
        coding, groups, normal, stack, sample, ungrouped, penalty if penalty.ridge else None
    )
    messages, category = [], FastOLSWarning
    if trouble := fits._trouble():
        if collinear == "raise" and stack.unidentified.any():
            raise DataError(trouble)
        messages.append(trouble)
        category = CollinearityWarning if stack.unidentified.any() else InterpolationWarning
    if ungrouped:
        keys = listing(state.model.by, "or")
        messages.append(f"{counted(ungrouped, 'row')} had no {keys}, and no group includes them.")
    if messages:
        warn(" ".join(messages), category)
    return fits


@lru_cache(maxsize=16)
def _numeric_coding(model: Model) -> Coding:
    return Coding(model, {})


def _find_terms(model: Model, names: Sequence[str]) -> list[Term]:
    """The named terms. The intercept stays whether it is named or not.

    They keep the order given, which is that of the columns from which the fit will predict.
    """

    def spelling(name: str) -> frozenset[str]:
        return frozenset("".join(name.replace("`", "").split()).split(":"))

    terms = model.all_terms()
    exact = {term.name: term for term in terms}
    loose = {spelling(term.name): term for term in terms}
    chosen = []
    for name in feed.column_names("terms", names.tolist() if hasattr(names, "tolist") else names):
        if term := exact.get(name) or loose.get(spelling(name)):
            chosen.append(term)
        elif name not in (INTERCEPT, "1") or not model.intercept:
            raise OptionError(f"no term is named {name!r}; {suggestion(name, exact)}")
    if not chosen and not model.intercept:
        raise OptionError("with no terms and no intercept, there is nothing to fit")
    return list(dict.fromkeys(chosen))
