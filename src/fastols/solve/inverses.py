"""(G + λU)⁻¹ for many penalties λ from one factorisation, near enough to refine with.

G is a Gram matrix and U is diagonal. The eigenvalues of G itself would not do: small ones are lost
if columns are collinear or badly scaled.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigh, lapack

from fastols.batch import Floats
from fastols.kernel import linalg
from fastols.solve.direct import REFINABLE
from fastols.solve.normal import Normal
from fastols.solve.solution import Curvature


class Inverses(NamedTuple):
    """Each is basis' diag(shrink) basis + diag(rest), with a row of those two for each penalty."""

    basis: Floats
    shrink: Floats
    rest: Floats | float = 0.0

    def times(self, vectors: Floats) -> Floats:
        """Each inverse times its own row."""
        shrunk = _times(vectors, self.basis.T) * self.shrink
        return _times(shrunk, self.basis) + vectors * self.rest


def beyond(least: Curvature, excess: Floats, units: Floats) -> Inverses:
    """From the factor for the least penalty λ₀, given a column of λ - λ₀.

    With W'W its inverse and W U W' = Q M Q', the others are W'Q (I + (λ - λ₀) M)⁻¹ Q'W. The matrix
    in the middle has a condition number of at most λ / λ₀, whatever the columns are.
    """
    values, vectors = _spectrum(least.centred * np.sqrt(units))
    return Inverses(_times(vectors.T, least.centred), 1 / (1 + excess * values))


def of_few_rows(normal: Normal, penalties: Floats, units: Floats) -> Inverses | None:
    """In time p² n and not p³, if no penalty in the column is faint beside the rounding of G.

    Where U = I, let G = R'R with a row of R for each row of data, and R R' = Q M Q'. By Woodbury's
    identity, the inverse is (I - R'Q (M + λ)⁻¹ Q'R) / λ. Centring has set the ones apart.
    """
    size, gram = normal.size, normal.sums[0, 0]
    scale = np.append(0, 1 / np.sqrt(units[1:]))
    squares = np.square(normal.norms[0, :size] * scale)
    if normal.intercept:
        squares = normal.spread[0, :size] * scale**2 + np.finfo(float).eps * squares
    if not 0 < squares.sum() < REFINABLE * penalties.min():
        return None
    upper = linalg.unpack(gram, normal.origin.shape[1], size)
    upper *= scale
    upper *= scale[:, None]
    negligible = 1e-4 * penalties.min() / size
    lower, order, rank, _ = lapack.dpstrf(upper.T, negligible, lower=True, overwrite_a=True)
    if not rank:
        return None
    root = np.tril(lower[:, :rank])[order.argsort()].T
    values, vectors = _spectrum(root)
    rest = scale**2 / penalties
    rest[:, 0] = normal.intercept / gram[0]
    return Inverses(_times(vectors.T, root) * scale, -1 / penalties / (values + penalties), rest)


def _spectrum(root: Floats) -> tuple[Floats, Floats]:
    """Of root root'."""
    square = blas.dsyrk(1.0, root.T, trans=True)
    values, vectors = eigh(square, lower=False, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(values, 0), vectors


def _times(a: Floats, b: Floats) -> Floats:
    """a @ b by SciPy's BLAS. NumPy's has threads of its own, which would spin against these."""
    product: Floats = blas.dgemm(1.0, b.T, a.T).T
    return product
