"""Everything that is kept of the rows. The state of one batch and of a whole job are alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from fastols.batch import Array, Codes, Index
from fastols.errors import DataError, LimitError, listing
from fastols.kernel.moments import Addition, commit
from fastols.levels import Levels, translate
from fastols.model import Model
from fastols.state.loose import Loose
from fastols.state.plan import Key
from fastols.state.table import Table
from fastols.state.total import Settling

MOST_LEVELS = 5000  # of a term that is fitted and not absorbed; its solution takes about 1.5 GB


@dataclass
class State(Settling):
    model: Model
    tables: dict[Key, Table]  # as state/plan.py lays them out
    levels: dict[str, Levels] = field(default_factory=dict)  # what the tables' codes stand for
    orders: frozenset[tuple[str, tuple[Any, ...]]] = frozenset()  # declared orders of factors
    dropped: Table | None = None  # for each group, sums of [1, whether each input was missing]
    coarse: frozenset[int] = frozenset()  # the columns that were ever float32
    weighted: bool = False
    loose: dict[Key, Loose] = field(default_factory=dict)  # only between a batch and the total

    @property
    def base(self) -> Table:
        """The Gram matrix of the numeric columns, for each group."""
        return self.tables[self.model.by]

    def used_codes(self, factor: str) -> Index:
        key, table = next(item for item in self.tables.items() if factor in item[0])
        keys = table.keys[table.used()]
        if key in self.loose:
            keys = np.concatenate([keys, self.loose[key].keys[self.loose[key].cells]])
        return np.flatnonzero(np.bincount(keys[:, key.index(factor)]))

    def check_levels(self, codes: dict[str, Array] | None = None) -> None:
        """Refuse a factor that has too many levels in use, or would with `codes` added."""
        for factor in self.model.factors:
            if len(self.levels[factor]) > MOST_LEVELS:
                used = self.used_codes(factor)
                check_levels(factor, len(np.union1d(used, codes[factor]) if codes else used))

    def copy(self) -> "State":
        everything = slice(None)
        return replace(
            self,
            tables={key: table.take(everything) for key, table in self.tables.items()},
            levels={name: Levels(name, levels.labels) for name, levels in self.levels.items()},
            dropped=None if self.dropped is None else self.dropped.take(everything),
        )

    def without_unused(self, factor: str) -> "State":
        """The same rows, with only those levels of a factor that have some. Tables are shared."""
        used, labels = self.used_codes(factor), self.levels[factor].labels
        codes, tables = np.full(len(labels), -1, np.int32), dict(self.tables)
        codes[used] = np.arange(len(used))
        for key in (key for key in tables if factor in key):
            keys, *moments = tables[key].take(tables[key].used()).arrays()
            tables[key] = Table(_recode(keys, key, {factor: codes}), *moments)
        levels = self.levels | {factor: Levels(factor, labels[used])}
        return replace(self, tables=tables, levels=levels)

    def merge(self, other: "State", also: Mapping[str, object] | None = None) -> None:
        """Add another state's rows. Whatever interrupts this, all of them count or none.

        The attributes in `also` are set in the same step. The other's loose rows stay loose.
        """
        if other.model is not self.model:
            _check_alike(self.model, other.model)
        # Batch after batch may come with the very same labels, whose codes need no change.
        codes = {
            name: levels.add(other.levels[name].labels)
            for name, levels in self.levels.items()
            if not levels.are(other.levels[name].labels)
        }
        if any(len(self.levels[factor]) > MOST_LEVELS for factor in self.model.factors):
            self.check_levels(
                {f: _recoded(other.used_codes(f), f, codes) for f in self.model.factors}
            )
        parts = [(self.tables[key], part, key) for key, part in other.tables.items()]
        if other.dropped is not None:
            if self.dropped is None:
                self.dropped = other.dropped.emptied(len(self.model.by))
            parts.append((self.dropped, other.dropped, self.model.by))
        if other.loose:
            self.settle()
        # Making room may move a table's arrays, so it comes before an addition holds on to them.
        additions = [Addition(a, b, a.reserve(_recode(b.keys, key, codes))) for a, b, key in parts]
        rest = {
            "orders": self.orders | other.orders,
            "coarse": self.coarse | other.coarse,
            "weighted": self.weighted or other.weighted,
            **(also or {}),
        }
        if other.loose:
            rest["loose"] = {
                key: replace(loose, keys=_recode(loose.keys, key, codes))
                for key, loose in other.loose.items()
            }
        commit(additions, self, rest)

    @property
    def settled(self) -> bool:
        return not self.loose

    def settle(self, threads: int | None = 1) -> None:
        """Add the loose rows. An interrupt leaves some added, so the state must not be a user's."""
        while self.loose:
            key, loose = self.loose.popitem()
            loose.add_to(self.tables[key], threads)


def check_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise LimitError(
            f"{name!r} has {count:,} levels or more, and the limit is {MOST_LEVELS:,}. If it is "
            f"meant as a factor, absorb it: y ~ x | {name}"
        )


def _recode(keys: Index, names: Key, codes: dict[str, Codes]) -> Index:
    if codes.keys().isdisjoint(names):
        return keys
    recoded = np.empty(keys.shape, np.int64, order="F")
    for j, name in enumerate(names):
        recoded[:, j] = _recoded(keys[:, j], name, codes)
    return recoded


def _recoded(column: Array, name: str, codes: dict[str, Codes]) -> Array:
    return translate(column, codes[name]) if name in codes else column


def _check_alike(mine: Model, theirs: Model) -> None:
    for item in fields(Model):
        a, b = getattr(mine, item.name), getattr(theirs, item.name)
        if a != b and item.name not in ("flat", "named", "formula"):
            a, b = (listing(v) or "none" if isinstance(v, tuple) else repr(v) for v in (a, b))
            if mine.formula != theirs.formula:
                raise DataError(f"cannot merge {mine.formula!r} with {theirs.formula!r}")
            raise DataError(f"cannot merge: one has {item.name} {a}, and the other has {b}")
