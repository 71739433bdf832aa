"""Reducing rows to moments. A batch gives a state of its own, and touches nothing else."""

from fastols.batch import Batch
from fastols.errors import DataError
from fastols.levels import Levels
from fastols.state.plan import plan
from fastols.state.screen import count_blanks, has_fractions, only_nulls, screen
from fastols.state.state import State
from fastols.state.tabulate import tabulate


def reduce_batch(batch: Batch, drop: bool) -> State:
    model = batch.model
    state = State(model, {}, coarse=batch.coarse(), weighted=batch.weights is not None)
    if batch.keys:
        state.levels = {name: Levels(name, batch.keys[name].labels) for name in model.keys}
        state.orders = frozenset((name, key.order) for name, key in batch.keys.items() if key.order)

    # Bad numbers show on the Gram matrix's diagonal, so clean data are never screened.
    suspect = any(key.codes.min(initial=0) < 0 for key in batch.keys.values()) or (
        model.frequency and batch.weights is not None and has_fractions(batch.weights)
    )
    if (nulls := only_nulls(batch)) or suspect or not tabulate(state, batch, None, plan(model)):
        used, dropped = screen(batch, drop, nulls)
        if len(dropped):
            state.dropped = count_blanks(batch, dropped, nulls)
        if not tabulate(state, batch, used, plan(model)):
            raise DataError(
                f"from {batch.place.describe(0)}: the weighted squares are too large for float64. "
                "Rescale the columns or the weights."
            )
    if model.factors:
        state.check_levels()
    return state
