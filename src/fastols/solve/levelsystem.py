"""The sparse system for the effects of absorbed levels, by preconditioned conjugate gradients."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, cg, splu

from fastols.batch import Array, Floats
from fastols.machine import require_memory
from fastols.solve.singletons import Pairs

TOLERANCE = 1e-8  # two rounds of refinement then reach the precision of the state
ITERATIONS = 300  # a well connected panel needs a few dozen; past this, precondition better


class LevelSystem:
    """A α = B in float64. The largest factor's block is diagonal, so it is eliminated exactly."""

    def __init__(self, weights: list[Floats], pairs: dict[tuple[int, int], Pairs]) -> None:
        self.first = max(range(len(weights)), key=lambda f: len(weights[f]))
        self.others = [f for f in range(len(weights)) if f != self.first]
        weights = [np.where(weight > 0, weight, 1) for weight in weights]
        self.inverse = 1 / weights[self.first]
        if not self.others:
            return

        def block(f: int, g: int) -> sparse.csr_array:
            if f == g:
                # The margin makes the system definite, and refinement takes it out again.
                return sparse.diags_array(weights[f] * (1 + 1e-13), format="csr")
            i, j, weight, _ = pairs[min(f, g), max(f, g)]
            shape = len(weights[f]), len(weights[g])
            return sparse.csr_array((weight[:, 0], (i, j) if f < g else (j, i)), shape)

        self.cross = sparse.hstack([block(self.first, g) for g in self.others], format="csr")
        self.own = sparse.block_array(
            [[block(f, g) for g in self.others] for f in self.others]
        ).tocsr()
        self.bounds = np.cumsum([len(weights[f]) for f in self.others])[:-1]
        self.preconditioners = self._preconditioners()
        self.preconditioner = next(self.preconditioners)
        # The Schur complement is formed only if that costs less than the iterations will.
        worth = 100 if self.own.shape[0] ** 2 < self.cross.nnz else 20  # a small one applies freely
        cheap = np.square(np.diff(self.cross.indptr), dtype=float).sum() < worth * self.cross.nnz
        self.schur = (
            self._form() if cheap else LinearOperator(self.own.shape, self._apply, dtype=float)
        )

    def solve(self, right: list[Floats], columns: Array) -> list[Floats]:
        first = right[self.first] * self.inverse[:, None]
        first[:, ~columns] = 0
        if not self.others:
            return [first]
        reduced = np.vstack([right[f] for f in self.others]) - self.cross.T @ first
        rest = np.zeros_like(reduced)
        for j in np.flatnonzero(columns):
            rest[:, j] = self._solve_reduced(np.ascontiguousarray(reduced[:, j]))
        steps = np.split(rest, self.bounds)
        steps.insert(self.first, first - (self.cross @ rest) * self.inverse[:, None])
        return steps

    def _solve_reduced(self, right: Floats) -> Floats:
        while True:
            result, failed = cg(
                self.schur, right, rtol=TOLERANCE, maxiter=ITERATIONS, M=self.preconditioner
            )
            if not failed:
                return result
            if (stronger := next(self.preconditioners, None)) is None:
                return result  # the refinement around this decides whether that is good enough
            self.preconditioner = stronger

    def _preconditioners(self) -> Iterator[Any]:
        """Each costs more than the last, and copes with a more weakly connected panel."""
        yield sparse.diags_array(1 / self.own.diagonal())
        self.schur = schur = self._form()
        # The heaviest spanning tree captures long tails, and factorises with no fill.
        links = sparse.coo_array(sparse.triu(schur, 1).minimum(0))
        ends = links.row.astype(np.int32), links.col.astype(np.int32)  # all that SciPy 1.13 takes
        tree = minimum_spanning_tree(sparse.csr_array((links.data, ends), links.shape))
        yield _inverse(tree + tree.T + sparse.diags_array(schur.diagonal()))
        # What remains are bands and lattices, whose envelope bounds their fill.
        order = reverse_cuthill_mckee(schur, symmetric_mode=True)
        banded = schur[order][:, order]
        envelope = np.arange(len(order)) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
        what = f"Absorbing {len(order):,} weakly connected levels"
        require_memory(8.0 * envelope.sum(), what, "Absorb fewer factors.")
        yield _inverse(schur)

    def _apply(self, vector: Floats) -> Floats:
        result: Floats = self.own @ vector - self.cross.T @ (self.inverse * (self.cross @ vector))
        return result

    def _form(self) -> sparse.csr_array:
        scaled = sparse.diags_array(self.inverse) @ self.cross
        return sparse.csr_array(self.own - self.cross.T.tocsr() @ scaled)


def _inverse(matrix: Any) -> Any:
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return LinearOperator(matrix.shape, factor.solve, dtype=float)
