"""The second pass: each batch's residuals become the weights of its moments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from fastols import _core
from fastols.batch import Array, Batch, Block, Coded, Floats, Sparse
from fastols.errors import DataError
from fastols.kernel import rowwise
from fastols.kernel.derived import squared, within
from fastols.kernel.pack import Rows
from fastols.levels import Levels, encode
from fastols.model import matrix_model
from fastols.result.linear import Design, Linear
from fastols.solve.coding import Coding
from fastols.solve.solution import Effects
from fastols.state.plan import Key, Layout, key_of, plan
from fastols.state.screen import SMALLEST_WEIGHT
from fastols.state.state import State
from fastols.state.table import NO_KEY, Table
from fastols.state.tabulate import tabulate
from fastols.state.total import Settling

# Keys of the second pass. No column of the user's has such a name.
GROUP = "\0group"


def cluster_key(way: Sequence[int]) -> Key:
    return tuple(f"\0cluster {i}" for i in way)


def score_layouts(coding: Coding, key: Key, *, absorbed: bool) -> dict[Key, Layout]:
    """The tables that hold the sums of a design's columns for each cluster."""
    model = coding.model
    # The targets are not needed, but only rows that are derived anyway can leave them out.
    width = len(model.regressors if absorbed else model.columns)
    columns: dict[Key, set[int]] = {(): set(range(1, width + 1))}
    for run in coding.dummies:
        columns.setdefault(key_of((), *run.term.factors), set()).update({run.term.column} - {0})
    return {
        key_of(model.by, *key, *factors): Layout(tuple(sorted(numbers)), False)
        for factors, numbers in columns.items()
    }


@dataclass
class Scores(Settling):
    states: list[State]  # for each target
    ssr: Floats
    nobs: float
    weight: float = 0  # summed only where there are keys or unusable rows
    unclustered: int = 0
    interpolated: set[int] = field(default_factory=set)  # groups with a row of leverage 1

    def merge(self, other: "Scores") -> None:
        for mine, theirs in zip(self.states, other.states, strict=True):
            mine.merge(theirs)
        self.ssr += other.ssr
        self.nobs += other.nobs
        self.weight += other.weight
        self.unclustered += other.unclustered
        self.interpolated |= other.interpolated

    @property
    def settled(self) -> bool:
        return all(state.settled for state in self.states)

    def settle(self, threads: int | None = 1) -> None:
        for state in self.states:
            state.settle(threads)

    def is_nested(self, factor: Levels, effects: Effects, clusters: Sequence[str]) -> bool:
        """Whether each level of an absorbed factor lies within one cluster, in some way."""
        for i, cluster in enumerate(clusters):
            if cluster == factor.name or (factor.name, cluster) in effects.nested:
                return True
            table = self.states[0].tables.get((*cluster_key([i]), f"\0{factor.name}"))
            if table is not None and len(table.used()) == len(factor):
                return True
        return False


@dataclass
class Scorer:
    linear: Linear
    kind: str
    clusters: tuple[str, ...]
    scale: Floats
    origin: Floats | None = None  # these two only where leverages are needed
    whitener: Floats | None = None

    @cached_property
    def coding(self) -> Coding:
        """That of the states. With absorbed effects, their columns are what is left of X."""
        coding = self.linear.coding
        if self.linear.effects:
            flags = {"intercept": True, "flat": True, "frequency": False}
            return Coding(matrix_model(coding.size - 1, 1, **flags, by=()), {})
        by = () if self.linear.groups is None else (GROUP,)
        return Coding(replace(coding.model, by=by), coding.levels) if by else coding

    @cached_property
    def layouts(self) -> dict[Key, Layout]:
        if self.kind != "cluster":
            return plan(self.coding.model)
        layouts: dict[Key, Layout] = {}
        absorbed = self.linear.coding.model.absorbed
        for way in (way for n in (1, 2) for way in combinations(range(len(self.clusters)), n)):
            layouts |= score_layouts(self.coding, cluster_key(way), absorbed=bool(absorbed))
        # The fit knows how its factors nest in each other, but not in other clusters.
        for i, cluster in enumerate(self.clusters):
            for name in () if cluster in absorbed else set(absorbed) - set(self.clusters):
                layouts[*cluster_key([i]), f"\0{name}"] = Layout((), False)
        return layouts

    @cached_property
    def deferred(self) -> int | None:
        """The absorbed factor that is also the one cluster, if there is such.

        Its effects can be taken from each cluster's sums at the end, and not from every row.
        """
        absorbed = self.linear.coding.model.absorbed
        return next((f for f, name in enumerate(absorbed) if (name,) == self.clusters), None)

    def __call__(self, batch: Batch) -> Scores:
        return self._in_one_sweep(batch) or self._in_steps(batch)

    def _in_one_sweep(self, batch: Batch) -> Scores | None:
        """HC0 and HC1 of numbers alone. A row that is unusable or fitted exactly gives None."""
        simple = self.kind in ("HC0", "HC1") and not (batch.keys or batch.model.frequency)
        if not (simple and batch.rows) or isinstance(batch.blocks[0], Sparse):
            return None
        scores = Scores([], np.empty(len(self.scale)), batch.rows)
        source, bounds = Rows(batch.blocks, batch.weights), np.array([0, batch.rows])
        size = len(batch.model.columns) - batch.model.targets + 1
        for target, vector in enumerate(self.linear.subtracting[0]):
            rows, squares = squared(source, size - 1, vector / self.scale[target])
            table = Table.zeros(NO_KEY, size, products=True)
            moments = table.tally, table.origin, table.sums
            if not _core.gram(rows, None, bounds, *moments, exact=False, centred=False):
                return None
            scores.ssr[target] = table.sums[0, 0, 0] if batch.weights is None else squares.sum()
            # The targets' moments are not needed, so zeros fill their place.
            scores.states.append(State(self.coding.model, {(): table.widened(source.width + 1)}))
        return scores

    def _in_steps(self, batch: Batch) -> Scores:
        design = Design(self.linear, batch)
        residuals = design.evaluate(residuals=True)
        residuals /= self.scale[:, None]
        weights = None if batch.weights is None else rowwise.read(Rows([batch.weights]))[0]
        usable: Array = np.logical_and.reduce(np.isfinite(residuals))
        if weights is not None:
            usable &= weights >= SMALLEST_WEIGHT
        for name in batch.keys.keys() - {*batch.model.keys, *self.clusters}:  # `Tabular.required`
            usable &= batch.keys[name].codes >= 0
        before = np.count_nonzero(usable)
        for name in self.clusters:
            usable &= batch.keys[name].codes >= 0
        count = np.count_nonzero(usable)
        if count < batch.rows:
            residuals[:, ~usable] = 0
            weights = None if weights is None else np.where(usable, weights, 0)

        weighted = residuals if weights is None else residuals * weights
        frequency = weights is not None and batch.model.frequency
        weight = float(count if weights is None else weights.sum())
        ssr = np.einsum("ij,ij->i", weighted, residuals)
        scores = Scores([], ssr, weight if frequency else float(count), weight, int(before - count))
        if self.kind != "cluster":
            # A row that stands for several has their number as a factor once, and not squared.
            weighted = weighted * (residuals if frequency else weighted)
        if self.whitener is not None:
            weighted /= self._discount(design, None if frequency else weights, usable, scores)

        for values in weighted:
            used = usable if self.kind == "cluster" else values >= SMALLEST_WEIGHT
            parts = self._states(design, values, used)
            scores.states.append(state := next(parts))
            for other in parts:
                state.merge(other)
        return scores

    def _discount(
        self, design: Design, weights: Floats | None, usable: Array, scores: Scores
    ) -> Floats:
        """1 - leverage for HC2, and its square for HC3."""
        assert self.origin is not None and self.whitener is not None
        leverage = np.zeros(len(usable))
        for index, white in design.whitened(self.origin, self.whitener):
            leverage[index] = np.vecdot(white, white)
        room = np.where(usable, 1 - leverage * (1 if weights is None else weights), 1)
        alone = np.flatnonzero(room < 1e-10)
        if len(alone) and design.group is None:
            raise DataError(
                f"{design.batch.place.describe(alone[0])} has a leverage of 1: the fit passes "
                f"through it whatever its value, so {self.kind} would divide zero by zero. It may "
                "be alone in a level. Use HC1, or remove the row."
            )
        if design.group is not None:
            scores.interpolated.update(design.group[alone].tolist())
        room[alone] = 1
        return room if self.kind == "HC2" else room * room

    def _states(self, design: Design, weights: Floats, used: Array) -> Iterator[State]:
        """Of the batch with these weights; in several parts if its columns must be made anew."""
        batch, model, linear = design.batch, self.coding.model, self.linear
        keys = self._keys(design)
        blocks: list[Block]
        if not linear.effects or not batch.rows:
            blocks = batch.blocks if batch.rows else [np.empty((0, len(model.columns)))]
            yield self._reduce(Batch(model, batch.rows, blocks, weights, keys, batch.place), used)
            return
        for part, blocks in _regressors(design):
            origin = linear.effects.origin[1 : self.coding.size]
            if self.kind != "cluster":  # zeros fill the place of the target, which is not needed
                blocks.append(np.broadcast_to(0.0, len(weights[part])))
                origin = np.append(origin, 0)
            rows = Rows(blocks, weights[part])
            for f, levels in enumerate(design.absorbed):
                means = np.empty((0, 0)) if f == self.deferred else linear.level_means[f]
                rows, origin = within(rows, origin, means, levels[part]), np.zeros_like(origin)
            some = {name: key._replace(codes=key.codes[part]) for name, key in keys.items()}
            made = Batch(model, rows.count, batch.blocks, weights[part], some, batch.place)
            yield self._reduce(made, used[part], rows)

    def _keys(self, design: Design) -> dict[str, Coded]:
        batch, effects = design.batch, self.linear.effects
        # The fit's own codes are the same in every batch, which spares the total their look-up.
        known = zip(effects.levels if effects else (), design.absorbed, strict=True)
        absorbed = {levels.name: Coded(codes, levels.labels) for levels, codes in known}
        keys = {name: batch.keys[name] for name in self.coding.model.factors}
        keys |= {f"\0{name}": column for name, column in absorbed.items()}
        for i, name in enumerate(self.clusters):
            keys[cluster_key([i])[0]] = absorbed.get(name, batch.keys[name])
        if design.group is not None:
            keys[GROUP] = encode(design.group)
        return {name: keys[name] for key in self.layouts for name in key}

    def _reduce(self, batch: Batch, used: Array, derived: Rows | None = None) -> State:
        index = None if used.all() else np.flatnonzero(used)
        state = State(batch.model, {}, {k: Levels(k, v.labels) for k, v in batch.keys.items()})
        if not tabulate(state, batch, index, self.layouts, derived):
            raise DataError(f"from {batch.place.describe(0)}: the squared scores overflow")
        return state


def _regressors(design: Design) -> Iterator[tuple[slice, list[Block]]]:
    """The columns of X; some rows at a time if dummies make them wide."""
    if design.coding.plain:
        # A row with a null is not among those used.
        blocks = design.batch.blocks[: design.coding.size - 1]
        yield slice(None), [block[0] if isinstance(block, tuple) else block for block in blocks]
    else:
        for part, dense in design.dense(2**22 // design.coding.size):
            yield part, [dense[:, 1:]]
