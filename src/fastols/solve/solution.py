"""What a solver returns. Every array runs over [1, regressors], intercept or not."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastols.batch import Array, Floats
from fastols.kernel import linalg
from fastols.levels import Levels
from fastols.machine import serial_blas

SMALL = 400  # columns, whose elimination takes 4 ms; past that, LAPACK is tried
# Up to this many, LAPACK's threads save less than they cost the next pass by spinning for 0.1 s.
SERIAL = 1500


def blas_for(size: int) -> AbstractContextManager[None]:
    return serial_blas() if SMALL < size <= SERIAL else nullcontext()


@dataclass(slots=True)
class Curvature:
    """A factorisation of X'X, from which covariances follow."""

    origin: Floats
    upper: Floats  # its Cholesky factor about the origin; unit rows for the columns not kept
    kept: Array
    spread: Floats  # each column's sum of squares about its mean
    inverse: Floats | None = None  # `whitener`, from elimination or once it has been asked for

    @property
    def whitener(self) -> Floats:
        """Rows that make the kept columns orthonormal, and so have inv(X'X) as their Gram matrix.

        The first column applies to [1, X]. The second applies instead to [1, X - origin].
        """
        if self.inverse is None:
            with blas_for(len(self.kept)):
                lower = lapack.dtrtri(self.upper.T, lower=True)[0] * self.kept[:, None]
                first = lower[:, 0] - lower[:, 1:] @ self.origin[1:]
            self.inverse = np.column_stack([first, lower])
        return self.inverse

    @property
    def centred(self) -> Floats:
        return self.whitener[:, 1:]

    @property
    def uncentred(self) -> Floats:
        return uncentred(self.whitener)


def uncentred(whitener: Floats) -> Floats:
    result = whitener[..., 1:].copy()
    result[..., 0] = whitener[..., 0]
    return result


class Penalty(NamedTuple):
    ridge: float
    standardize: bool


class Convergence(NamedTuple):
    passes: int
    gradient: float
    proven: bool = False  # accurate, so that "auto" took it in place of a direct ridge fit


class Effects(NamedTuple):
    """Absorbed factors. The first three fields have an entry for each."""

    levels: tuple[Levels, ...]  # sorted, and without singletons
    means: tuple[Floats, ...]  # (columns, levels): each level's effect on each column - origin
    parts: tuple[Array, ...]  # each level's connected part of the panel
    origin: Floats
    tss: Floats  # about the mean, where `Solution.tss` is within the levels
    nested: tuple[
        tuple[str, str], ...
    ]  # pairs where each level of the first meets one of the other
    singletons: int
    log_weight: float  # of the singletons

    @property
    def df(self) -> int:
        """As in fixest: every level, less one for each factor after the first."""
        return sum(map(len, self.levels)) - len(self.levels) + 1

    def attach(self, solution: "Solution") -> "Solution":
        """Give a solution within the levels the constant that their effects are relative to."""
        targets, _, size = solution.coefficients.shape
        residuals = np.pad(-solution.coefficients, ((0, 0), (0, 0), (0, targets)))
        residuals[:, 0, size:] = np.eye(targets)
        coefficients = linalg.coefficients(residuals, self.origin[None], size)
        return solution._replace(coefficients=coefficients, centred=True, effects=self)


class Solution(NamedTuple):
    method: str
    coefficients: Floats  # (targets, 2, size), double-doubles that predictions use
    blank: Array  # the coefficients that are reported as NaN
    unidentified: Array  # those that have no standard error
    rank: int
    ssr: Floats
    tss: Floats
    centred: bool  # whether `tss` is about the mean, because the columns span a constant
    curvature: Curvature | None = None  # a ridge or an iterative solution has none
    notes: tuple[str, ...] = ()
    penalty: Penalty | None = None
    convergence: Convergence | None = None
    effects: Effects | None = None
