"""A batch's rows times coefficients, for one fit or a fit per group, with no dummy ever formed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastols.batch import Array, Batch, Codes, Floats, Index
from fastols.kernel import rowwise
from fastols.kernel.pack import Rows
from fastols.solve.coding import Coding
from fastols.solve.solution import Effects
from fastols.state import sparse
from fastols.state.groups import Groups

_CELLS = 2**18  # of any dense matrix that is made from some of the rows


@dataclass
class Linear:
    """Fitted coefficients. Arrays have a first axis for the groups, of length 1 for a lone fit."""

    coding: Coding
    coefficients: Floats  # (groups, targets, 2, size)
    groups: Groups | None = None
    effects: Effects | None = None

    @cached_property
    def fixed_effects(self) -> list[Floats]:
        """For each absorbed factor, (targets, levels), apart from the constant."""
        assert self.effects
        size, slopes = self.coding.size, self.coefficients[0, :, 0, 1:]
        return [a[size:] - np.einsum("tk,kl->tl", slopes, a[1:size]) for a in self.effects.means]

    @cached_property
    def level_means(self) -> list[Floats]:
        """For each absorbed factor, a row for each level of its effects on the regressors."""
        assert self.effects
        return [np.ascontiguousarray(a[1 : self.coding.size].T) for a in self.effects.means]

    @cached_property
    def disconnected(self) -> bool:
        assert self.effects
        return bool(np.ptp(self.effects.parts[0]))

    @cached_property
    def predicting(self) -> Floats:
        """The coefficients of a batch's numeric columns, before the targets."""
        model = self.coding.model
        plain = np.flatnonzero(self.coding.numeric[: self.coding.size] >= 0)
        vectors = np.zeros((*self.coefficients.shape[:3], 1 + len(model.columns) - model.targets))
        vectors[..., self.coding.numeric[plain]] = self.coefficients[..., plain]
        return vectors

    @cached_property
    def subtracting(self) -> Floats:
        """The same for residuals."""
        targets = self.coding.model.targets
        vectors = np.pad(-self.predicting, ((0, 0), (0, 0), (0, 0), (0, targets)))
        vectors[:, :, 0, -targets:] = np.eye(targets)
        return vectors


class Design:
    """One batch, seen as rows of a fit's design matrix."""

    def __init__(self, linear: Linear, batch: Batch) -> None:
        self.linear, self.coding, self.batch = linear, linear.coding, batch
        self.blocks = batch.blocks or [np.empty((batch.rows, 0))]
        levels = {
            name: known.recode(batch.keys[name]) for name, known in self.coding.levels.items()
        }
        self.dummies = [(run.columns(levels), run.term.column) for run in self.coding.dummies]
        self.absorbed: list[Codes] = []
        self.group: Codes | None = None

        # Rows with a label that is missing, or that the fit has not seen.
        labels = list(levels.values())
        if linear.groups is not None:
            labels.append(linear.groups.find(batch.keys))
            self.group = np.maximum(labels[-1], 0)
        if linear.effects:
            self.absorbed = [
                known.recode(batch.keys[known.name]) for known in linear.effects.levels
            ]
            labels += self.absorbed
        self.unknown: list[Array] = [codes < 0 for codes in labels if codes.min(initial=0) < 0]
        if linear.effects and len(self.absorbed) > 1 and linear.disconnected:
            parts = [p[c] for p, c in zip(linear.effects.parts, self.absorbed, strict=True)]
            self.unknown += [part != parts[0] for part in parts[1:]]

    def evaluate(self, *, residuals: bool) -> Floats:
        """Fitted values or residuals, a row for each target. An unusable row gives NaN.

        The numeric part is summed in double-double, so a large offset costs no digits.
        """
        linear = self.linear
        vectors = linear.subtracting if residuals else linear.predicting
        result = sparse.combine(self.blocks, vectors, self.group)
        add = np.subtract if residuals else np.add
        for columns, numeric in self.dummies:
            part = self._gather(linear.coefficients[:, :, 0].transpose(1, 0, 2), columns)
            if numeric:
                part *= rowwise.read(Rows([self.batch.blocks[numeric - 1]]))
            add(result, part, out=result)
        for f, levels in enumerate(self.absorbed):
            rowwise.add_taken(result, -1 if residuals else 1, linear.fixed_effects[f], levels)
        for rows in self.unknown:
            result[:, rows] = np.nan
        return result

    def whitened(self, origin: Floats, whitener: Floats) -> Iterator[tuple[slice, Floats]]:
        """Some rows at a time, and the whitener times each: their square is the leverage."""
        size = self.coding.size
        for part, dense in self.dense(_CELLS // (size if self.group is None else size * size)):
            if self.group is None:
                yield part, (dense - origin[0]) @ whitener[0].T
            else:
                group = self.group[part]
                yield part, np.einsum("ijk,ik->ij", whitener[group], dense - origin[group])

    def dense(self, step: int) -> Iterator[tuple[slice, Floats]]:
        """About `step` rows of [1, X] at a time."""
        coding, count, step = self.coding, self.batch.rows, max(step, 16)
        plain = np.flatnonzero(coding.numeric[: coding.size] >= 0)
        for start in range(0, count, step):
            part = slice(start, min(start + step, count))
            values = sparse.rows(
                self.blocks, None if step >= count else np.arange(start, part.stop)
            )
            if coding.plain:
                yield part, values[:, : coding.size]
                continue
            # The spare last column takes the reference levels.
            dense = np.zeros((len(values), coding.size + 1))
            dense[:, plain] = values[:, coding.numeric[plain]]
            for columns, numeric in self.dummies:
                dense[np.arange(len(values)), columns[part]] = values[:, numeric]
            yield part, dense[:, :-1]

    def _gather(self, table: Floats, columns: Index) -> Floats:
        """table[:, group, column] for each row, and 0 where the column is -1."""
        cells = columns if self.group is None else columns + self.group * np.int64(self.coding.size)
        padded = np.append(table.reshape(len(table), -1), np.zeros((len(table), 1)), axis=1)
        return padded.take(
            cells if self.group is None else np.where(columns < 0, -1, cells), axis=1
        )
