"""Three ways to put rows in folds: by their number, by their group, or as a column says.

Each gives a batch's rows a key, under which the state keeps their moments. Once every row has been
read, it says which fold each key belongs to.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from fastols.batch import Array, Batch, Coded, Index
from fastols.errors import DataError, LimitError, counted
from fastols.kernel import shuffle
from fastols.levels import Levels, encode, translate
from fastols.state.state import State

FOLD = "\0fold"  # the key's name, which no column has
MOST_FOLDS = 1000
BUCKETS = 8  # to a fold: enough to even the folds out, and few enough that each has long runs
_ORDERS = 1024  # of the folds, drawn beforehand, so that a deal costs one hash


@dataclass
class Shuffled:
    """Every `count` rows in turn are dealt to the folds in a random order."""

    count: int
    seed: int

    def key(self, batch: Batch) -> Coded:
        first, skip = divmod(batch.place.start, self.count)
        deals = -(-(skip + batch.rows) // self.count)
        codes = shuffle.deal(self._orders, first, deals, _start(self.seed))
        return Coded(codes[skip : skip + batch.rows], np.arange(self.count))

    def deal(self, keys: Array, rows: Array) -> Index:
        if len(keys) < self.count:
            raise DataError(
                f"{counted(rows.sum(), 'usable row')} fill only {len(keys):,} of {self.count:,} "
                "folds. Use fewer folds."
            )
        return keys

    @cached_property
    def _orders(self) -> Array:
        draws = shuffle.scramble(-1 - np.arange(_ORDERS * self.count), _start(self.seed))
        return draws.reshape(_ORDERS, -1).argsort(axis=1).astype(np.int32)


@dataclass
class Grouped:
    """The key is a hash of the group's label, or one of a few buckets once there are many."""

    count: int
    seed: int
    column: str

    def key(self, batch: Batch) -> Coded:
        codes, labels, _ = _occurring(batch.keys[self.column])
        hashes = encode(shuffle.scramble(_as_integers(labels), _start(self.seed)))
        return Coded(translate(codes, hashes.codes), hashes.labels)

    def bucket(self, keys: Array) -> Index:
        """Buckets are negative and hashes are not, so a bucket can stay as it is."""
        return np.where(keys < 0, keys, -1 - keys % (BUCKETS * self.count))

    def deal(self, keys: Array, rows: Array) -> Index:
        """The largest first, each to the fold that has the fewest rows."""
        if len(keys) < self.count:
            raise DataError(
                f"{self.column!r} has {counted(len(keys), 'group')} with usable rows, too few for "
                f"{self.count:,} folds"
            )
        folds, sizes = np.empty(len(keys), np.int64), np.zeros(self.count)
        for i in np.lexsort([keys, -rows]):
            folds[i] = sizes.argmin()
            sizes[folds[i]] += rows[i]
        return folds


@dataclass
class Listed:
    """Each label of a column is a fold. They are numbered in sorted order."""

    column: str

    def key(self, batch: Batch) -> Coded:
        key = _occurring(batch.keys[self.column])
        self.check(len(key.labels))
        return key

    def check(self, count: int) -> None:
        if count > MOST_FOLDS:
            raise LimitError(
                f"{self.column!r} gives more than {MOST_FOLDS:,} folds. To keep the rows of each "
                f"label together in a few folds, use groups={self.column!r}."
            )

    def deal(self, keys: Array, rows: Array) -> Index:
        if len(keys) < 2:
            raise DataError(f"{self.column!r} puts every usable row in one fold; two are needed")
        return keys.argsort().argsort()


Scheme = Shuffled | Grouped | Listed


def bounded(scheme: Scheme, key: Coded) -> Coded:
    """A batch's key, in buckets if it has too many groups."""
    if isinstance(scheme, Grouped) and len(key.labels) > BUCKETS * scheme.count:
        buckets = encode(scheme.bucket(key.labels))
        return Coded(translate(key.codes, buckets.codes), buckets.labels)
    return key


@dataclass
class Keyed:
    """A state whose keys stay few. Which they are in the end depends on the labels alone."""

    scheme: Scheme
    state: State

    def merge(self, other: "Keyed") -> None:
        self.state.merge(other.state)
        scheme, keys = self.scheme, self.state.levels[FOLD].labels
        if isinstance(scheme, Listed):
            scheme.check(len(keys))
        elif isinstance(scheme, Grouped):
            bucketed = keys < 0
            if not bucketed.all() and (bucketed.any() or len(keys) > BUCKETS * scheme.count):
                self.state = relabelled(self.state, scheme.bucket(keys))


@dataclass
class Deal:
    """The fold of each key that had usable rows."""

    scheme: Scheme
    keys: Levels
    folds: Index

    @classmethod
    def of(cls, scheme: Scheme, state: State) -> "Deal":
        used = state.base.used()
        keys = state.levels[FOLD].labels[state.base.keys[used, 0]]
        return cls(scheme, Levels(FOLD, keys), scheme.deal(keys, state.base.tally[used, 0]))

    def find(self, keys: Array) -> Array:
        """Each key's fold, or -1."""
        if isinstance(self.scheme, Grouped) and self.keys.labels[0] < 0:
            keys = self.scheme.bucket(keys)
        return translate(self.keys.find(keys), self.folds)


def relabelled(state: State, labels: Array) -> State:
    """The state with a new label for each key. Keys that come to share one are added together."""
    result = replace(
        state,
        tables={key: table.emptied(len(key)) for key, table in state.tables.items()},
        levels=state.levels | {FOLD: Levels(FOLD, labels[:0])},
        dropped=None,
    )
    result.merge(replace(state, levels=state.levels | {FOLD: Levels(FOLD, labels)}))
    return result


def _occurring(column: Coded) -> Coded:
    """Without the labels that a dictionary lists and no row has."""
    codes, labels, _ = column
    seen = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] > 0
    return Coded(translate(codes, seen.cumsum(dtype=np.int32) - 1), labels[seen])


def _as_integers(labels: Array) -> Index:
    """The same for a label in every process and file, be it stored as 1 or 1.0, in days or ms."""
    kind = labels.dtype.kind
    if kind == "O":
        digests = (blake2b(text.encode(), digest_size=8).digest() for text in labels)
        return np.frombuffer(b"".join(digests), "<i8")
    if kind == "f":
        small = np.where(abs(labels) < 2.0**63, labels, 0).astype(np.int64)
        return np.where(small == labels, small, labels.view(np.int64))
    return (labels.astype(f"{kind}8[us]") if kind in "Mm" else labels).astype(np.int64)


def _start(seed: int) -> int:
    return int.from_bytes(blake2b(b"%d" % seed, digest_size=8).digest())
