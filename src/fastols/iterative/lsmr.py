"""SciPy's LSMR (Fong and Saunders, 2011), restarted until the data confirm its answer."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from fastols.batch import Floats
from fastols.iterative.system import System

ATTAINABLE = 1e-15  # a smaller relative gradient is lost in the rounding of its own sums


class Outcome(NamedTuple):
    z: Floats
    ssr: float
    gradient: float  # measured on the data, relative to that at the start
    first: float  # what it is relative to
    stalled: bool  # whether more passes would not help


def solve(
    system: System, target: int, tol: float, passes: int, start: Outcome | None = None
) -> Outcome:
    data, z = system.data, start.z if start else np.zeros(system.width)
    last = data.passes + passes
    operator = Operator(system)
    residual, norm = operator.restart(z, target)
    # If the target is orthogonal to the columns, the first gradient is itself only rounding.
    first = max(norm, 1e-5 * system.size * float(np.linalg.norm(residual))) or 1.0
    first = start.first if start else first
    margin, stalled = 10.0, False
    while norm > tol * first and data.passes + 1 < last and not stalled:
        # LSMR divides the gradient by |r| and by its estimate of |A|, for which `margin` allows.
        atol = tol * first / (margin * np.linalg.norm(residual))
        left = last - data.passes - 1
        z += lsmr(operator, residual, atol=atol, btol=0, conlim=0, maxiter=left)[0]
        before, margin = norm, 30 * margin
        del residual
        residual, norm = operator.restart(z, target)
        # If the columns share one scale, LSMR sees less of the gradient, and so stops sooner.
        seen = float(np.linalg.norm(operator.product))
        stalled = norm > 0.9 * before and margin * seen > 1e5 * norm
    residual = residual[: data.rows]
    return Outcome(z, float(residual @ residual), norm / first, first, stalled)


def prove(system: System, target: int, error: float, passes: int) -> Outcome | None:
    """A solution that is sure to be within a relative `error`, if so many passes find one.

    In columns of length 1, the ridge keeps the objective's curvature above `system.floor`, so the
    error is at most the gradient over that.
    """
    data, tol = system.data, error * system.floor
    outcome, last, goal = None, data.passes + passes, tol
    while goal > ATTAINABLE and data.passes < last:
        outcome = solve(system, target, goal, last - data.passes, outcome)
        goal = tol * system.norm(outcome.z) / outcome.first
        if goal * outcome.first < 1e-140:  # the squares of such a gradient underflow
            break
        if outcome.gradient <= goal:
            return outcome
        if outcome.stalled:
            break
    return None


class Operator(LinearOperator):
    """Serves both of an iteration's products from one reading of the data.

    LSMR scales u in place, adds A v to it, normalises it, and asks for A'u. So while we form A v we
    can tell that u up to a factor, and form its product too. The next call checks that u is what
    was foreseen, and reads the data again if it is not.
    """

    def __init__(self, system: System) -> None:
        super().__init__(float, system.shape)  # type: ignore[call-arg]
        self.system = system
        self.u: Floats | None = None
        # Where u is checked: at its largest entry, and at evenly spaced ones.
        self.sample = np.append(0, np.arange(0, self.shape[0], 1 + self.shape[0] // 256))

    def restart(self, z: Floats, target: int | None) -> tuple[Floats, float]:
        """The true residual, and the norm of its gradient."""
        self.u = None
        residual, self.product = self.system.residual(z, target)
        self._foresee(residual)
        return residual, float(np.linalg.norm(self.product * self.system.units))

    def _matvec(self, v: Floats) -> Floats:
        assert self.u is not None
        out, self.product = self.system.step(v, self.u)
        self._foresee(out)
        self.expected += self.u[self.sample]
        return out

    def _rmatvec(self, u: Floats) -> Floats:
        self.u, found, k = u, u[self.sample], abs(self.expected).argmax()
        if self.expected[k] and found[k]:
            factor = found[k] / self.expected[k]
            if (abs(found - factor * self.expected) <= 1e-14 * abs(found)).all():
                product = self.product
                del self.product
                product *= factor
                return product
        return self.system.step(np.zeros(self.shape[1]), u)[1]

    def _foresee(self, vector: Floats) -> None:
        self.sample[0] = vector.argmax()
        self.expected = vector[self.sample]
