"""Sparse factors that precondition the system of absorbed levels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fastols.batch import Floats

HUB = 4  # times the median number of neighbours


def support(matrix: Any) -> Any:
    """A matrix no smaller than that upper triangle's, which factorises with hardly any fill.

    It keeps the heaviest spanning tree of the pairs, which captures long tails (Vaidya, 1991). A
    heavy row of three factors is a triangle, so each level also keeps the heaviest pair that closes
    one. The other pairs move to the diagonal.
    """
    links, size = sparse.coo_array(sparse.triu(matrix, 1)), matrix.shape[0]
    i, j, weight = links.row, links.col, links.data
    # One more node, joined last to every level, is the root of all the parts of the panel.
    ends = np.r_[i, :size].astype(np.int32), np.r_[j, np.full(size, size)].astype(np.int32)
    graph = sparse.csr_array((np.r_[-weight, np.ones(size)], ends), (size + 1, size + 1))
    parent = breadth_first_order(minimum_spanning_tree(graph), size, directed=False)[1]
    parent[size] = size
    kept = (parent[i] == j) | (parent[j] == i)
    upward = parent[parent[j]] == i
    chords = np.flatnonzero(upward | (parent[parent[i]] == j) | (parent[i] == parent[j]))
    chords = chords[np.argsort(-weight[chords], kind="stable")]
    kept[chords[np.unique(np.where(upward, j, i)[chords], return_index=True)[1]]] = True
    diagonal = matrix.diagonal() + sum(np.bincount(end, weight * ~kept, size) for end in (i, j))
    upper = sparse.coo_array((weight[kept], (i[kept], j[kept])), matrix.shape)
    return upper + upper.T + sparse.diags_array(diagonal)


def envelope(matrix: Any) -> Floats:
    """The width of each row in a banded order, which bounds the fill of a factor.

    Levels that meet very many others, such as years, would spoil any band. Ordered last, each
    adds only one to every width.
    """
    degrees = np.diff(matrix.indptr)
    plain = np.flatnonzero(degrees <= HUB * np.median(degrees))
    hubs = len(degrees) - len(plain)
    bordered = np.r_[_widths(matrix[plain][:, plain]) + hubs, :hubs]
    return min(_widths(matrix), bordered, key=lambda widths: widths @ widths)


def _widths(matrix: Any) -> Floats:
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    banded = matrix[order][:, order]
    first = np.minimum.reduceat(banded.indices, banded.indptr[:-1])
    widths: Floats = np.arange(len(order), dtype=float) - first
    return widths


def inverse(matrix: Any) -> Callable[[Floats], Floats]:
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    solve: Callable[[Floats], Floats] = factor.solve
    return solve
