"""The sparse system for the effects of absorbed levels, by preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, cg, splu

from fastols.batch import Array, Codes, Floats
from fastols.kernel.pairs import compress, through
from fastols.machine import require_memory
from fastols.solve.singletons import Pairs

TOLERANCE = 1e-8  # two rounds of refinement then reach the precision of the state
ITERATIONS = 300  # a well connected panel needs a few dozen; past this, precondition better
TOGETHER = 8  # columns


class LevelSystem:
    """A α = B in float64. The largest factor's block is diagonal, so it is eliminated exactly."""

    def __init__(self, weights: list[Floats], pairs: dict[tuple[int, int], Pairs]) -> None:
        self.first = max(range(len(weights)), key=lambda f: len(weights[f]))
        self.others = [f for f in range(len(weights)) if f != self.first]
        weights = [np.where(weight > 0, weight, 1) for weight in weights]
        self.inverse = 1 / weights[self.first]
        if not self.others:
            return

        def entries(f: int, g: int) -> tuple[Codes, Codes, Floats]:
            i, j, weight, _ = pairs[min(f, g), max(f, g)]
            return (i, j, weight[:, 0]) if f < g else (j, i, weight[:, 0])

        def block(f: int, g: int) -> Any:
            if f == g:
                # The margin makes the system definite, and refinement takes it out again.
                return sparse.diags_array(weights[f] * (1 + 1e-13))
            i, j, weight = entries(f, g)
            return sparse.coo_array((weight, (i, j)), (len(weights[f]), len(weights[g])))

        self.starts = np.cumsum([0, *(len(weights[f]) for f in self.others)])
        blocks = [(*entries(self.first, g), self.starts[k]) for k, g in enumerate(self.others)]
        self.arrays = data, columns, starts = compress(len(self.inverse), blocks)
        narrow = starts.astype(np.int32) if len(data) < 2**31 else starts  # or all are widened
        self.cross = sparse.csr_array((data, columns, narrow), (len(self.inverse), self.starts[-1]))
        self.own = sparse.block_array(
            [[block(f, g) for g in self.others] for f in self.others]
        ).tocsr()
        # The Schur complement is the smaller where most levels of the first meet only one other.
        small = np.square(np.diff(starts), dtype=float).sum() < 3 * len(data)
        self.schur = self._form() if small else None
        self.patience = ITERATIONS // 3 if small else ITERATIONS  # the tree is then cheap
        self.preconditioners = self._preconditioners()
        self.preconditioner = next(self.preconditioners)

    def solve(self, right: list[Floats], columns: Array) -> list[Floats]:
        first = right[self.first] * self.inverse[:, None]
        first[:, ~columns] = 0
        if not self.others:
            return [first]
        reduced = np.vstack([right[f] for f in self.others]) - self.cross.T @ first
        rest = np.zeros_like(reduced)
        wanted = np.flatnonzero(columns & reduced.any(axis=0))
        for start in range(0, len(wanted), TOGETHER):
            some = wanted[start : start + TOGETHER]
            rest[:, some] = self._solve_reduced(reduced.take(some, axis=1))
        steps = np.split(rest, self.starts[1:-1])
        steps.insert(self.first, first - (self.cross @ rest) * self.inverse[:, None])
        return steps

    def _solve_reduced(self, right: Floats) -> Floats:
        """The columns go as one system, so that an iteration reads the pairs once for them all."""

        def operator(apply: Callable[[Floats], Floats]) -> Any:
            shape = right.size, right.size
            return LinearOperator(shape, lambda v: apply(v.reshape(right.shape)), dtype=float)

        sizes = abs(right).max(axis=0)
        sizes *= np.linalg.norm(right / sizes, axis=0)
        while True:
            result, failed = cg(
                operator(self._apply),
                (right / sizes).ravel(),
                rtol=TOLERANCE / np.sqrt(len(sizes)),
                maxiter=self.patience,
                M=operator(self.preconditioner),
            )
            if not failed or (stronger := next(self.preconditioners, None)) is None:
                # The refinement around this decides whether a failure is good enough.
                solution: Floats = result.reshape(right.shape) * sizes
                return solution
            self.preconditioner, self.patience = stronger, ITERATIONS

    def _preconditioners(self) -> Iterator[Callable[[Floats], Floats]]:
        """Each costs more than the last, and copes with a more weakly connected panel."""
        diagonal = self.own.diagonal()
        if self.schur is not None:  # its own is truer, but is mere rounding for an isolated level
            diagonal = np.maximum(self.schur.diagonal(), 1e-4 * diagonal)
        yield partial(np.multiply, 1 / diagonal[:, None])
        self.schur = schur = self._form() if self.schur is None else self.schur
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

    def _apply(self, vectors: Floats) -> Floats:
        result: Floats = (
            self.own @ vectors - through(*self.arrays, self.inverse, vectors)
            if self.schur is None
            else self.schur @ vectors
        )
        return result

    def _form(self) -> sparse.csr_array:
        scaled = sparse.diags_array(self.inverse) @ self.cross
        return sparse.csr_array(self.own - self.cross.T.tocsr() @ scaled)


def _inverse(matrix: Any) -> Any:
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return factor.solve
