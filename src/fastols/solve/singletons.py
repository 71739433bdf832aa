"""Finding the rows that are alone in an absorbed level, from sums alone.

Such a row is fitted exactly and moves no slope, but would count as an observation. Removing one can
leave another alone, so the search repeats.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastols.batch import Codes, Floats, Index
from fastols.kernel.keys import KeyIndex


class Pairs(NamedTuple):
    """The observed pairs of levels of two factors."""

    i: Codes
    j: Codes
    weights: Floats  # double-doubles
    counts: Floats


def peel(
    counts: Sequence[Floats], sums: Sequence[Floats], pairs: dict[tuple[int, int], Pairs]
) -> tuple[list[Floats], Floats, Index]:
    """Each level's count once the singletons are gone, their weights, and their codes by factor.

    They are also taken out of `sums`, whose first column is the weight.

    A level also keeps the sum of its rows' codes in every other factor. When one row is left, those
    sums are that row's codes, and its sums are that row's values.
    """
    left = [count.copy() for count in counts]
    waiting = [np.flatnonzero(count == 1) for count in left]
    found, gone = [np.empty((0, sums[0].shape[1]))], [np.empty((len(left), 0), np.int64)]
    partners: dict[tuple[int, int], Index] = {}
    for (f, g), (i, j, _, count) in pairs.items() if any(map(len, waiting)) else ():
        for a, b, mine, theirs in (f, g, i, j), (g, f, j, i):
            partners[a, b] = np.zeros(len(left[a]), np.int64)
            np.add.at(partners[a, b], mine, theirs * count.astype(np.int64))
    factors = range(len(left))
    while any(map(len, waiting)):
        f = max(factors, key=lambda f: len(waiting[f]))
        alone = np.unique(waiting[f][left[f][waiting[f]] == 1])
        waiting[f] = alone[:0]
        codes = [alone if g == f else partners[f, g][alone] for g in factors]
        found.append(sums[f][alone])
        gone.append(np.stack(codes))
        for g in factors:
            np.subtract.at(left[g], codes[g], 1.0)
            if g != f:
                np.subtract.at(sums[g], codes[g], found[-1])
                waiting[g] = np.concatenate([waiting[g], codes[g]])
                for h in set(factors) - {g}:
                    np.subtract.at(partners[g, h], codes[g], codes[h])
    return left, np.concatenate(found)[:, 0], np.hstack(gone)


def surviving(pairs: Pairs, i: Index, j: Index) -> tuple[Codes, Codes]:
    """The pairs that still have a row once those with these codes are gone."""
    if not len(i):
        return pairs.i, pairs.j
    index = KeyIndex(2)
    lost = np.append(np.bincount(index.add([i, j])), 0)
    kept = pairs.counts > lost[index.find([pairs.i, pairs.j])]
    return pairs.i[kept], pairs.j[kept]
