"""Redundant columns, without X'X.

Solving A z = 0 from some z leaves that z's part in the null space of A. From a random one it leaves
nothing if the rank is full, and otherwise an entry for each column that is part of a dependence.
The same projection lets conjugate gradients seek the least norm among the fits that are equally
good, while every solve keeps the columns at length 1.
"""

import numpy as np
from numpy.linalg import norm
from scipy.sparse.linalg import LinearOperator, cg, lsmr

from fastols.batch import Floats
from fastols.iterative.lsmr import Operator
from fastols.iterative.system import System

GONE = 1e-3  # the random z is standard normal along a null vector, so this is the risk of a miss
NEAR = 1e-6  # an |A z| / |z| whose square a gradient no longer shows
EXACT = 1e-13  # an |A z| that rounding could explain, relative to the z that was projected


class _NotNull(Exception):
    """A projection ran out of passes, or met columns that are only nearly redundant."""


class NullSpace:
    """That of a system's faint columns, as far as it can be found in so many passes."""

    def __init__(self, system: System, passes: int) -> None:
        self.whole, self.system = system, system.unpenalised()
        self.last = system.data.passes + passes
        self.columns = np.zeros(system.width, bool)  # those that are redundant, or nearly
        z = np.random.default_rng(0).normal(size=system.width) * system.faint
        exact = EXACT * float(norm(z))
        for goal in GONE / 10, GONE / 1e3, exact:  # most full ranks show at the first
            left = self._reduce(z, goal)
            if norm(z) < GONE:
                self.settled = True  # whether nothing is left in doubt
                return
        self.settled = left <= 10 * exact
        if left < NEAR * norm(z):
            slopes = self.system.unscale(z)[0]
            self.columns = system.faint & (abs(slopes) > 1e3 * max(left, exact) * system.scale)

    def shorten(self, z: Floats, target: int, tol: float, passes: int) -> Floats | None:
        """The z of the same fit whose slopes have the least norm or penalty, if it is found."""
        system, self.last = self.system, self.system.data.passes + passes
        weights = np.square(system.metric / (system.metric * system.scale)[self.columns].max())

        def slope(z: Floats, target: int | None = None) -> Floats:
            return system.rescale(weights * self.columns * self.whole.unscale(z, target)[0])

        curvature = LinearOperator((len(z),) * 2, lambda v: self._project(slope(v)), dtype=float)
        try:
            while True:
                gradient = slope(z, target)
                goal = max(tol, 100 * EXACT) * norm(gradient)
                if norm(gradient := self._project(gradient)) <= goal:
                    return z
                # Weights that differ widely magnify what a projection misses. So what is small is
                # projected again, and CG starts afresh before its residual sinks into that noise.
                step = cg(curvature, self._project(gradient), rtol=1e-6, atol=goal / 2)[0]
                z = z - step
                if norm(step) <= EXACT * norm(z):  # z's own rounding keeps it from the goal
                    return z
        except _NotNull:
            self.settled = False
            return None

    def _project(self, z: Floats) -> Floats:
        exact = EXACT * float(norm(z))
        if not self._reduce(z, exact) <= 10 * exact:
            raise _NotNull
        return z * self.columns

    def _reduce(self, z: Floats, goal: float) -> float:
        """Take from z what A sees of it, until |A z| is `goal`. Returns what |A z| has become."""
        operator, passes = Operator(self.system), self.last - self.system.data.passes - 1
        if passes < 1:
            return np.inf
        residual = operator.restart(z, None)[0]
        if (size := float(norm(residual))) <= goal:
            return size
        step, _, _, left, *_ = lsmr(
            operator, residual, atol=0, btol=goal / size, conlim=1 / NEAR, maxiter=passes
        )
        z += step
        return float(left)
