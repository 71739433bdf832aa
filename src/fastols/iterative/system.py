"""The preconditioned problem, min |A z - b|, that LSMR sees.

A has a row √w (x - mean) for each row of data and, with a ridge, a row √penalty for each column.
Its columns are scaled to length 1, so units do not matter. Centring them eliminates the intercept.
Without an intercept, the column that is most nearly constant takes that part: each other column
has the multiple of it subtracted that cancels its mean.

LSMR finds the shortest z that fits. With fewer rows than columns many do, and a small ridge barely
tells them apart. So the columns are then scaled by their penalties, or all alike. That keeps every
iterate among the combinations of the rows, where the solution of least penalty or norm lies.
"""

from copy import copy

import numpy as np

from fastols.batch import Array, Floats, Index
from fastols.iterative.data import Data
from fastols.solve.solution import Penalty

# Penalties, as shares of a column's sum of squares
SMALL = 1e-2  # below this, if columns outnumber rows, lengths of 1 cost more passes than they save
FAINT = 1e-5  # below this, the default tolerance leaves a redundant column under five digits
# Ratios of the largest sum of squares to that of the column that first outnumbers the rows
EVEN = 100  # below this, one scale takes fewer passes whatever the penalty
STALLING = 1e6  # above this it may take ten times the passes, which only accuracy is worth


class System:
    """Its vectors have an entry for each of `columns`; `widened` gives one for each regressor."""

    def __init__(self, data: Data, penalty: Penalty) -> None:
        self.data, self.regressors = data, len(data.shift) - data.model.targets
        self.columns: slice | Index = slice(self.regressors)
        used = ((data.spread != 0) | (data.shift + data.offset != 0))[self.columns]
        if 0 < 2 * used.sum() < len(used):  # as when features are hashed
            self.columns = np.flatnonzero(used)
        spread, self.offset = data.spread[self.columns], data.offset[self.columns]
        self.width = len(spread)
        self.damping: Floats | float = np.sqrt(penalty.ridge)
        if penalty.standardize:
            self.damping *= np.sqrt(np.where(spread > 0, spread / data.weight, 1))
        self.shape = data.rows + self.width * bool(penalty.ridge), self.width

        squares, varied = spread + np.square(self.damping), spread.copy()
        self.mean = None if data.model.intercept else data.shift[self.columns] + self.offset
        self.shortest = self._suits_one_scale(spread)
        self.pivot: int | None = None
        if self.mean is not None and self.width:
            level = data.weight * self.mean**2
            k = int(np.argmin(np.where(level > 0, squares / np.where(level > 0, level, 1), np.inf)))
            centred = np.zeros(self.width, bool)
            if level[k] > squares[k] and not self.shortest:
                self.pivot, self.slack = k, squares[k] / (level[k] + squares[k])
                centred = np.arange(self.width) != k
                # A second constant is redundant, unless the penalty shares the work between them.
                varied[squares > 0] += level[squares > 0] * self.slack
            squares += np.where(centred, 0, level)
            varied += np.where(centred, 0, level)
        self.live = (varied > 0) & (squares > 0)
        self.faint = self.live & (np.square(self.damping) < FAINT * squares)
        self.metric = self.damping if penalty.ridge else 1.0  # of the norm that is to be least
        self.scale = self.live / np.sqrt(np.where(self.live, squares, 1))
        self.size = float(np.sqrt(np.sum(varied * self.scale * self.scale)))  # |A|, less the ridge
        # The least share that a penalty has of its column. A pivot mixes the columns' penalties.
        shares = np.square(self.damping * self.scale)
        self.floor = np.min(shares, where=self.live, initial=1) if self.pivot is None else 0.0
        # What puts a gradient in the units of columns of length 1, where it is always judged.
        self.units: Floats | float = 1.0
        if self.shortest:
            common = (self.scale * self.metric)[self.live].min() / self.metric
            self.units, self.scale = self.scale / common, self.live * common

    def _suits_one_scale(self, spread: Floats) -> bool:
        """Whether columns outnumber the rows, and are alike or have too little of a penalty."""
        rows, penalties = self.data.rows - self.data.model.intercept, np.square(self.damping)
        whole = spread if self.mean is None else spread + self.data.weight * self.mean**2
        if np.count_nonzero(whole) <= rows or not np.all(penalties):
            return bool(np.count_nonzero(whole) > rows)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            share = np.partition(penalties / spread, rows)[rows]
            unevenness = share / np.min(penalties / whole)
        return bool(share < FAINT or (share < SMALL and unevenness < STALLING) or unevenness < EVEN)

    def norm(self, z: Floats) -> float:
        """That of the slopes that z stands for, in columns of length 1."""
        return float(np.linalg.norm(z / np.where(self.live, self.units, 1)))

    def widened(self, values: Array) -> Array:
        if isinstance(self.columns, slice):
            return values
        result = np.zeros(self.regressors, values.dtype)
        result[self.columns] = values
        return result

    def unpenalised(self) -> "System":
        """The faint columns alone, without the rows of the ridge."""
        bare = copy(self)
        bare.shape, bare.scale = (self.data.rows, self.width), self.scale * self.faint
        return bare

    def unscale(self, z: Floats, target: int | None = None) -> tuple[Floats, float]:
        """The slopes that z stands for, and their prediction at the mean.

        For a target, z is counted from a first guess, and the prediction from the target's mean.
        """
        slopes, data, k = z * self.scale, self.data, self.pivot
        if self.mean is None:
            return slopes, 0.0
        mean = 0 if target is None else (data.shift + data.offset)[self.regressors + target]
        if k is None:
            return slopes, float(self.mean @ slopes - mean)
        level, slopes[k] = self.mean[k] * slopes[k], 0
        slopes[k] = (level + mean * (1 - self.slack) - self.mean @ slopes) / self.mean[k]
        return slopes, level - mean * self.slack

    def step(self, z: Floats, u: Floats) -> tuple[Floats, Floats]:
        """A z and A'(u + A z), from one reading of the data."""
        slopes, level = self.unscale(z)
        return self._apply(slopes, level, u)

    def residual(self, z: Floats, target: int | None) -> tuple[Floats, Floats]:
        """r = b - A z and A'r, likewise. With no target, b is zero."""
        if target is None:
            return self.step(-z, np.zeros(self.shape[0]))
        slopes, level = self.unscale(z, target)
        slopes *= -1
        return self._apply(slopes, -level - self.data.offset[self.regressors + target], target)

    def _apply(self, slopes: Floats, level: float, u: Floats | int) -> tuple[Floats, Floats]:
        out, rows = np.empty(self.shape[0]), self.data.rows
        constant = level - float(self.offset @ slopes)
        back, total = self.data.multiply(self.widened(slopes), constant, u, out)
        back = back[self.columns]
        back -= total * self.offset
        if len(out) > rows:
            np.multiply(slopes, self.damping, out=out[rows:])
            np.add(out[rows:], 0 if isinstance(u, int) else u[rows:], out=slopes)
            slopes *= self.damping
            back += slopes
        return out, self.rescale(back, total)

    def rescale(self, back: Floats, total: float = 0.0) -> Floats:
        """The transpose of `unscale`, in place."""
        if self.mean is not None and (k := self.pivot) is not None:
            pivot = back[k]
            back -= pivot / self.mean[k] * self.mean
            back[k] = pivot + total * self.mean[k]
        elif self.mean is not None:
            back += total * self.mean
        back *= self.scale
        return back
