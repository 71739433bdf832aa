"""The sparse system for the effects of absorbed levels, by preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from fastols.batch import Codes, Floats
from fastols.kernel.pairs import STRIP, Cross
from fastols.machine import require_memory, serial_blas
from fastols.parallel import ahead
from fastols.solve.singletons import Pairs
from fastols.solve.support import envelope, inverse, support

MARGIN = 1e-14  # on the diagonal: it makes the system definite, and refinement takes it out again
ITERATIONS = 200  # a well connected panel needs a few dozen; past this, precondition better
MOST_ITERATIONS = 10_000
SHARE = 2**18  # pairs, a millisecond of work, that repay starting a thread

Operator = Callable[[Floats], Floats]


class LevelSystem:
    """A α = B in float64. The largest factor's block is diagonal, so it is eliminated exactly."""

    def __init__(
        self, weights: list[Floats], pairs: dict[tuple[int, int], Pairs], threads: int | None
    ) -> None:
        self.first = max(range(len(weights)), key=lambda f: len(weights[f]))
        self.others = [f for f in range(len(weights)) if f != self.first]
        weights = [np.where(weight > 0, weight, 1) for weight in weights]
        self.weights, self.threads = weights[self.first], threads

        def entries(f: int, g: int) -> tuple[Codes, Codes, Floats]:
            i, j, weight, _ = pairs[min(f, g), max(f, g)]
            return (i, j, weight[:, 0]) if f < g else (j, i, weight[:, 0])

        def block(f: int, g: int) -> Any:
            if f == g:
                return sparse.diags_array(weights[f] * (1 + MARGIN))
            i, j, weight = entries(f, g)
            return sparse.coo_array((weight, (i, j)), (len(weights[f]), len(weights[g])))

        self.starts = np.cumsum([0, *(len(weights[f]) for f in self.others)])
        blocks = [(*entries(self.first, g), self.starts[k]) for k, g in enumerate(self.others)]
        self.cross = Cross(1 / self.weights, blocks)
        self.own = sparse.block_array(
            [[block(f, g) for g in self.others] for f in self.others]
        ).tocsr()
        # Each share of the rows has a result of its own, so those must be small beside the pairs.
        count = len(self.cross.data)
        shares = 2 ** int(np.log2(np.clip(count / max(SHARE, 24 * self.starts[-1]), 1, 16)))
        cuts = np.searchsorted(self.cross.starts, np.arange(shares) * count / shares).tolist()
        self.shares = list(pairwise([*cuts, len(self.weights)]))
        self.iterations = 0  # so far, over all strips
        self.strips = 1  # of columns, each of which is solved by itself
        self.preconditioners = self._preconditioners()
        self.preconditioner, self.patience = next(self.preconditioners)

    def solve(self, right: list[Floats], goals: Floats) -> list[Floats]:
        """Until each column's residual over √weight has a norm below its goal. Infinity skips."""
        steps, m = [np.zeros(part.shape) for part in right], len(goals)
        # Strips are of even width. The first column, which is never wanted, may pad them.
        starts = range(m % 2, m, STRIP)
        self.strips = len(starts)
        for start in starts:
            strip = slice(start, start + STRIP)
            if np.isinf(goals[strip]).all():
                continue
            first, reduced = right[self.first][:, strip], [right[f][:, strip] for f in self.others]
            b = np.vstack(reduced)
            b -= self._sweep(np.zeros_like(b), first)
            with serial_blas() if b.size > 10_000 else nullcontext():  # below that, it is anyway
                x = self._solve_reduced(b, goals[strip])
            self._sweep(x, first, steps[self.first][:, strip])
            for f, part in zip(self.others, np.split(x, self.starts[1:-1]), strict=True):
                steps[f][:, strip] = part
        steps[self.first][:, np.flatnonzero(np.isinf(goals))] = 0
        return steps

    def _solve_reduced(self, right: Floats, goals: Floats) -> Floats:
        """The columns go as one system, so that an iteration reads the pairs once for them all."""
        roots = np.sqrt(self.own.diagonal()).repeat(len(goals)).reshape(right.shape)

        def operator(apply: Operator, scale: Floats) -> Any:
            def scaled(vector: Floats) -> Floats:
                return apply(vector.reshape(right.shape) * scale) * scale

            return LinearOperator((right.size, right.size), scaled, dtype=float)

        A, b, x = operator(self._apply, 1 / roots), (right / roots / goals).ravel(), None
        while True:
            M = operator(self.preconditioner, roots)
            x, failed = cg(A, b, x, rtol=0, atol=1, maxiter=self.patience, M=M)
            if not failed or (stronger := next(self.preconditioners, None)) is None:
                # The refinement around this decides whether a failure is good enough.
                units = np.where(np.isinf(goals), 0, goals)
                solution: Floats = x.reshape(right.shape) / roots * units
                return solution
            self.preconditioner, self.patience = stronger

    def _preconditioners(self) -> Iterator[tuple[Operator, int]]:
        """With the iterations that each may take. Each copes with a more weakly connected panel."""
        diagonal, count = self.own.diagonal(), len(self.weights)
        # The Schur complement's is truer, but is mere rounding for an isolated level.
        diagonal = np.maximum(diagonal - self.cross.diagonal(len(diagonal)), 1e-4 * diagonal)
        yield partial(np.multiply, 1 / diagonal[:, None]), ITERATIONS

        arrays = self.cross.data, self.cross.columns, self.cross.starts
        cross = sparse.csr_array(tuple(map(np.array, arrays)), (count, len(diagonal)))

        def supported(cross: Any, own: Any) -> Operator:
            blocks: Any = [[sparse.diags_array(self.weights), cross], [None, own]]
            solve = inverse(support(sparse.block_array(blocks)))
            return lambda vectors: solve(np.pad(vectors, ((count, 0), (0, 0))))[count:]

        if len(self.others) > 1:
            # The pairs of a small factor, such as years, hide the weak links of the two largest.
            sizes = np.diff(self.starts)
            largest = sparse.diags_array(np.repeat(np.eye(len(sizes))[sizes.argmax()], sizes))
            yield supported(cross @ largest, sparse.diags_array(self.own.diagonal())), ITERATIONS
        whole = supported(cross, self.own)
        yield whole, ITERATIONS

        # Bands and lattices factorise cheaply, and other panels fill in. So the iterations go on
        # until they have cost about as much as the factor would.
        schur = self.own - cross.T.tocsr() @ (sparse.diags_array(1 / self.weights) @ cross)
        widths = envelope(schur)
        entries = count + cross.nnz + self.own.nnz
        patience = min(int(widths @ widths / (100 * entries * self.strips)), MOST_ITERATIONS)
        if patience > ITERATIONS:
            yield whole, patience
        what = f"Absorbing {len(widths):,} weakly connected levels"
        require_memory(8 * widths.sum(), what, "Absorb fewer factors.")
        yield inverse(schur), ITERATIONS

    def _apply(self, vectors: Floats) -> Floats:
        self.iterations += 1
        result: Floats = self.own @ vectors + self._sweep(vectors)
        return result

    def _sweep(self, x: Floats, *rest: Floats) -> Floats:
        parts = ahead(lambda share: self.cross.sweep(*share, x, *rest), self.shares, self.threads)
        return reduce(np.ndarray.__iadd__, parts)
