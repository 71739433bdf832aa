"""Keeping a state's ledger true as files are read, and as groups are dropped and pooled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastols.batch import Batch, Index, parts_of
from fastols.errors import DataError, listing
from fastols.kernel.keys import KeyIndex
from fastols.model import Model
from fastols.state import groups
from fastols.state.ledger import Counted, Entry, Ledger, Members, ledger_of
from fastols.state.state import State

if TYPE_CHECKING:
    from fastols.sources.tables.base import DataFile


class Intake:
    """One update's files: which have rows that are not counted yet, and the record of those."""

    def __init__(self, state: State | None, files: Sequence["DataFile"]) -> None:
        self._marks = {file.path: file.identify() for file in files}
        self._paths = {file.name: file.path for file in files}
        self.ledger = ledger_of(state).following(self._marks)
        self.files = [file for file in files if state is None or self._is_due(state, file)]

    def reducer(self, reduce: Callable[[Batch], State]) -> Callable[[Batch], State]:
        def record(batch: Batch) -> State:
            if batch.model.by:
                return self._record_keys(reduce(batch), self._paths[batch.place.source])
            paths = (self._paths[place.source] for place, _ in parts_of(batch.place, batch.rows))
            entries = {path: Entry(self._marks[path]) for path in paths}
            return Counted(**vars(reduce(batch)), ledger=Ledger(entries))

        return record

    def check_unchanged(self) -> None:
        for file in self.files:
            if file.identify() != self._marks[file.path]:
                raise DataError(f"{file.name} changed while it was read, so nothing was added")

    def _is_due(self, state: State, file: "DataFile") -> bool:
        entry = self.ledger.entries.get(file.path)
        if entry is None or entry.share == "none":
            return True
        if entry.mark == self._marks[file.path]:
            if entry.share == "some" and not state.model.by:
                raise DataError(
                    f"some groups of {file.name} are pooled here, and their rows cannot be told "
                    "from the rest. Update the accumulator that has the groups, and pool again."
                )
            return entry.share == "some"
        problem = f"{file.name} has changed since it was counted"
        if not state.model.by or entry.members is None:
            raise DataError(f"{problem}, and its old rows cannot be taken out. Start a new state.")
        if keys := self.ledger.keys(entry.members.numbers()):
            raise DataError(f"{problem}. To replace its rows, first drop {listing(keys)}.")
        return True

    def _record_keys(self, state: State, path: str) -> Counted:
        """Give one batch's state its ledger, and take out the keys that are counted already."""
        by, mark = state.model.by, self._marks[path]
        codes = _keys(state)
        new = (codes >= 0).all(axis=1)  # a missing key is no group's
        entry = self.ledger.entries.get(path)
        if entry and entry.mark == mark and entry.members is not None:
            new &= ~np.isin(self.ledger.find(state.levels, codes), entry.members.numbers())
            state.settle()
            state = groups.without(state, groups.indexed(codes[~new]))
        ledger = Ledger.of({}, {name: state.levels[name] for name in by}, codes[new])
        entry = Entry(mark, "all", Members.of(np.arange(len(ledger.index))))
        return Counted(**vars(state), ledger=replace(ledger, entries={path: entry}))


def without(state: State, chosen: KeyIndex) -> State:
    rest, ledger = groups.without(state, chosen), ledger_of(state)
    if not ledger.entries:
        return rest
    ledger = ledger.restricted(state.levels, chosen.keys, keep=False)
    return replace(Counted.of(rest), ledger=ledger)


def pool(state: State, chosen: KeyIndex | None, model: Model) -> State:
    total, ledger = groups.pool(state, chosen, model), ledger_of(state)
    if chosen is not None and ledger.entries:
        ledger = ledger.restricted(state.levels, chosen.keys, keep=True)
    entries = {
        path: entry
        for path, entry in ledger.entries.items()
        if entry.share != "none" and (chosen is None or (entry.members and entry.members.bits))
    }
    return replace(Counted.of(total), ledger=replace(ledger, entries=entries).copy())


def _keys(state: State) -> Index:
    """The keys that had rows, usable or not. One may come twice."""
    tables = [state.base] if state.dropped is None else [state.base, state.dropped]
    keys = [table.keys[table.used()] for table in tables]
    if loose := state.loose.get(state.model.by):
        keys.append(loose.keys[np.flatnonzero(np.bincount(loose.cells))])
    return np.concatenate(keys)
