"""The groups of a state with `by`: naming them, dropping some, and pooling some."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastols.batch import Array, Coded, Codes, Index
from fastols.errors import DataError, UnknownNameError
from fastols.kernel.keys import KeyIndex
from fastols.kernel.moments import Addition, commit
from fastols.levels import Levels, ascending, encode, plain_labels
from fastols.model import Model
from fastols.state.state import State
from fastols.state.table import Table


class Groups:
    """Keys in sorted order. A key is a label, or a tuple of them if there are several columns."""

    def __init__(self, levels: Mapping[str, Levels], codes: Index) -> None:
        self.levels, self.codes = levels, codes

    def __len__(self) -> int:
        return len(self.codes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Groups, (self.levels, self.codes)

    @classmethod
    def of(cls, state: State) -> tuple["Groups", Index]:
        """The groups, and where each is in the state's base table.

        A key whose rows all had missing values is a group too, so that none vanishes unnoticed.
        """
        rows = state.base.used()
        if state.dropped:
            keys = state.dropped.keys[state.dropped.used()]
            rows = np.union1d(rows, state.base.reserve(keys[(keys >= 0).all(axis=1)]))
        codes = state.base.keys[rows]
        levels = {name: Levels(name, state.levels[name].labels) for name in state.model.by}
        ranks = [np.argsort(ascending(column.labels)) for column in levels.values()]
        order = np.lexsort([rank[codes[:, j]] for j, rank in enumerate(ranks)][::-1])
        return cls(levels, codes[order]), rows[order]

    def columns(self) -> dict[str, Array]:
        pairs = enumerate(self.levels.items())
        return {name: levels.labels[self.codes[:, j]] for j, (name, levels) in pairs}

    def keys(self) -> list[Any]:
        columns = [plain_labels(labels) for labels in self.columns().values()]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def find(self, columns: Mapping[str, Coded]) -> Codes:
        """The group of each row, or -1."""
        codes = [levels.recode(columns[name]) for name, levels in self.levels.items()]
        return self._index.find(np.stack(codes, dtype=np.int64).T)

    def locate(self, key: Any) -> int:
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) == len(self.levels) and not any(map(np.ndim, labels)):
            try:
                pairs = zip(self.levels.items(), labels, strict=True)
                group = self.find({name: _lone(levels, label) for (name, levels), label in pairs})
                if group[0] >= 0:
                    return int(group[0])
            except (DataError, ValueError):
                pass  # a label of another type
        example = f", but {self.keys()[0]!r} is one" if len(self) else ""
        raise UnknownNameError(f"no group has the key {key!r}{example}")

    @cached_property
    def _index(self) -> KeyIndex:
        return indexed(self.codes)


def indexed(codes: Index) -> KeyIndex:
    index = KeyIndex(codes.shape[1])
    index.add(codes)
    return index


def count_ungrouped(state: State) -> int:
    """The rows that lack some part of their key."""
    if not (dropped := state.dropped):
        return 0
    return int(dropped.sums[np.flatnonzero((dropped.keys < 0).any(axis=1)), 0, 0].sum())


def _lone(levels: Levels, label: Any) -> Coded:
    if hasattr(label, "to_numpy"):  # pandas' Timestamp or Timedelta, with its nanoseconds
        label = label.to_numpy()
    if levels.dtype.kind == "M" and isinstance(label, str | datetime.date):
        label = np.datetime64(label)
    elif isinstance(label, datetime.timedelta):
        label = np.timedelta64(label)
    return encode(np.array([label]))


def select(state: State, keys: Iterable[Any]) -> KeyIndex:
    """The codes of some groups."""
    groups, _ = Groups.of(state)
    if (
        isinstance(keys, tuple)
        and len(state.model.by) > 1
        and keys
        and not isinstance(keys[0], tuple)
    ):
        keys = [keys]  # one key of several labels
    return indexed(groups.codes[[groups.locate(key) for key in keys]])


def without(state: State, chosen: KeyIndex) -> State:
    """The state less the chosen groups. It shares its levels with the original."""

    def rest(table: Table) -> Table:
        return table.take(np.flatnonzero(chosen.find(table.keys[:, : chosen.width]) < 0))

    tables = {key: rest(table) for key, table in state.tables.items()}
    return replace(state, tables=tables, dropped=state.dropped and rest(state.dropped))


def pool(state: State, chosen: KeyIndex | None, model: Model) -> State:
    """The chosen groups, or all, as one: a sum of moments, and never a difference."""
    width = len(state.model.by)

    def pooled(table: Table) -> Table:
        keys = table.keys
        rows = slice(None) if chosen is None else chosen.find(keys[:, :width]) >= 0
        total, slots = table.emptied(keys.shape[1] - width), np.full(len(keys), -1, np.int32)
        slots[rows] = total.reserve(keys[rows, width:])
        commit([Addition(total, table, slots)])
        return total

    dropped = None
    if state.dropped:
        dropped = pooled(state.dropped)
        columns = [0, *(1 + state.model.inputs.index(name) for name in model.inputs)]
        dropped.sums = dropped.sums.take(columns, axis=2)
    return replace(
        state,
        model=model,
        tables={key[width:]: pooled(table) for key, table in state.tables.items()},
        levels={name: Levels(name, state.levels[name].labels) for name in model.factors},
        dropped=dropped,
    )
