"""The columns that a model's terms stand for, once the levels of its factors are known.

Column 0 is always ones, whether or not the model has an intercept.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np

from fastols.batch import Array, Index
from fastols.errors import DataError, listing
from fastols.levels import Levels, label_text
from fastols.model import INTERCEPT, Model, Term
from fastols.state.state import State, check_levels

_NOWHERE = -(2**40)  # so far before the first column that no other factor's step comes back


@dataclass(frozen=True, eq=False)
class Dummies:
    """A run of columns: a term's numeric column times one indicator from each of some factors."""

    term: Term
    start: int
    factors: tuple[str, ...]
    references: tuple[int | None, ...]  # the level of each factor that has no column, if any
    shape: tuple[int, ...]

    def columns(self, levels: Mapping[str, Array]) -> Index:
        """The column for each row of levels, or -1 where there is none."""
        first, *others = (steps.take(levels[name]) for name, steps in self._steps.items())
        columns: Index = sum(others, first)
        return np.maximum(columns, -1, out=columns)

    @cached_property
    def _steps(self) -> dict[str, Index]:
        """What each level of each factor adds to the column. The last entry serves the level -1."""
        result, start, stride = {}, self.start, 1
        for name, reference, size in zip(self.factors, self.references, self.shape, strict=True):
            steps = [*(start + stride * level for level in range(size)), _NOWHERE]
            if reference is not None:
                steps.insert(reference, _NOWHERE)
            result[name], start, stride = np.array(steps), 0, stride * size
        return result


class Coding:
    def __init__(
        self,
        model: Model,
        levels: Mapping[str, Levels],
        terms: Sequence[Term] | None = None,
        inputs: tuple[str, ...] | None = None,
    ) -> None:
        """`levels` lists the labels of each factor that were used, in their final order.

        `terms` are some of the model's. `inputs` are those of the model that chose the rows.
        """
        self.model, self.levels, self.inputs = model, levels, inputs or model.inputs
        self.dummies: list[Dummies] = []
        width = len(model.columns) + 1
        if terms is None and model.formula is None:
            self.names = self.terms = (INTERCEPT, *model.regressors)
            numeric: Sequence[int] = range(len(self.names))
        else:
            numeric = self._expand(model.terms if terms is None else terms)
        self.size = len(self.names)
        self.intercept = model.intercept and not model.absorbed  # whether it is a coefficient
        self.shown = slice(0 if self.intercept else 1, self.size)
        # For the regressors and then the targets, the numeric column that each is, or -1.
        self.numeric = np.array([*numeric, *range(width - model.targets, width)])
        self.plain = np.array_equal(self.numeric, np.arange(width))

    @property
    def all_terms(self) -> set[str]:
        """With the intercept, if there is one or a factor's levels add up to it."""
        constant = self.model.intercept or any(not run.term.column for run in self.dummies)
        return {*self.terms[not constant :], *self.model.absorbed}

    def _expand(self, terms: Sequence[Term]) -> list[int]:
        names, owners, numeric = [INTERCEPT], [INTERCEPT], [0]
        contrasts = _contrasts(terms, self.model.intercept)
        for term in terms:
            name = term.name
            for factors, reduced in contrasts[term] if term.factors else [((), ())]:
                labels = (
                    self._add_dummies(term, len(names), factors, reduced) if factors else [name]
                )
                names += labels
                owners += [name] * len(labels)
                numeric += [-1 if factors else term.column] * len(labels)
        self.names, self.terms = tuple(names), tuple(owners)
        return numeric

    def _add_dummies(
        self, term: Term, start: int, factors: tuple[str, ...], reduced: tuple[bool, ...]
    ) -> list[str]:
        references = tuple(
            self._reference(name) if less else None
            for name, less in zip(factors, reduced, strict=True)
        )
        shape = tuple(len(self.levels[f].labels) - r for f, r in zip(factors, reduced, strict=True))
        check_levels(term.name, math.prod(shape))
        self.dummies.append(Dummies(term, start, factors, references, shape))
        choices = []
        for part in term.parts:
            if part in factors:
                reference = references[factors.index(part)]
                mark = "" if reference is None else "T."
                labels = enumerate(map(label_text, self.levels[part].labels))
                choices.append([f"{part}[{mark}{text}]" for i, text in labels if i != reference])
            elif part not in term.factors:
                choices.append([part])
        # The first factor varies fastest.
        return [":".join(reversed(parts)) for parts in product(*reversed(choices))]

    def _reference(self, factor: str) -> int:
        wanted = dict(self.model.references).get(factor)
        if wanted is None:
            return 0
        labels = self.levels[factor].labels
        if (level := find_reference(labels, wanted)) is not None:
            return level
        raise DataError(
            f"{factor}: no row that was used has the level {wanted!r}; "
            f"there are {listing(map(label_text, labels))}"
        )


def find_reference(labels: Array, wanted: str | float) -> int | None:
    """The level that C(g, ref=) means, if it is there."""
    for level, label in enumerate(labels):
        if label_text(label) == str(wanted) or (labels.dtype.kind in "if" and label == wanted):
            return level
    return None


def used_levels(state: State, factor: str) -> Levels:
    """The levels of the rows that were used, sorted or in their declared order."""
    labels = np.sort(state.levels[factor].labels[state.used_codes(factor)])
    # Of several declared orders, take the fullest, so that the order of the files cannot matter.
    declared = [order for name, order in state.orders if name == factor]
    if declared:
        order = max(declared, key=lambda order: (len(order), repr(order)))
        rank: dict[Any, int] = {label: i for i, label in enumerate(order)}
        ranks = [rank.get(label, len(rank)) for label in labels.tolist()]
        labels = labels[np.argsort(ranks, kind="stable")]
    return Levels(factor, labels)


def _contrasts(
    terms: Sequence[Term], intercept: bool
) -> dict[Term, list[tuple[tuple[str, ...], tuple[bool, ...]]]]:
    """For each term with factors, its runs: their factors, and whether each drops a level.

    A term spans one subspace for each subset of its factors. It keeps those that no simpler term
    with the same numeric column spans, and a factor keeps all its levels where that joins two of
    them. This is the rule of patsy and formulaic.
    """
    alone = [term.column for term in terms if not term.factors] + [0] * intercept
    spanned: set[tuple[int, frozenset[str]]] = {(column, frozenset()) for column in alone}
    result = {}
    for term in sorted((term for term in terms if term.factors), key=lambda term: len(term.parts)):
        runs: list[dict[str, bool]] = []
        for subset in _subsets(term.factors):
            if (term.column, frozenset(subset)) not in spanned:
                spanned.add((term.column, frozenset(subset)))
                _join(runs, dict.fromkeys(subset, True))
        result[term] = [(tuple(run), tuple(run.values())) for run in runs]
    return result


def _subsets(items: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(items) + 1):
        yield from combinations(items, size)


def _join(runs: list[dict[str, bool]], new: dict[str, bool]) -> None:
    for run in runs:
        extra = new.items() - run.items()
        if len(new) == len(run) + 1 and len(extra) == 1:
            ((factor, reduced),) = extra
            if reduced:
                runs.remove(run)
                _join(runs, {**new, factor: False})
                return
    runs.append(new)
