"""Models with fewer terms or keys, or with the terms of several, bound without their data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from fastols.formula.binding import _written_out, bind
from fastols.formula.syntax import read
from fastols.model import Model, Term

if TYPE_CHECKING:
    from fastols.sources.tables.base import Table


@dataclass
class _Remembered:
    """As much of a table as binding asks for."""

    labelled: Collection[str]

    def resolve(self, name: str) -> str:
        return name

    def holds_labels(self, name: str) -> bool:
        return name in self.labelled


def narrowed(model: Model, terms: Sequence[Term], by: tuple[str, ...]) -> Model:
    return _rebound([model], terms, by)


def joined(models: Sequence[Model]) -> Model:
    """One model with every term of several that have the same targets, weights and keys."""
    terms = {frozenset(term.parts): term for model in models for term in model.terms}
    return _rebound(models, list(terms.values()), models[0].by)


def terms_within(model: Model, whole: Model) -> list[Term]:
    """A model's terms as it spells them, with the columns that they have in a larger one."""
    columns = {frozenset(term.parts): term.column for term in whole.terms}
    return [Term(t.parts, columns[frozenset(t.parts)], t.factors) for t in model.terms]


def _rebound(models: Sequence[Model], terms: Sequence[Term], by: tuple[str, ...]) -> Model:
    first, syntaxes = models[0], [read(cast(str, model.formula)) for model in models]
    syntax = syntaxes[0]
    if tuple(terms) != first.terms:
        parts = {part.label: part for each in syntaxes for part in each.parts}
        products = [tuple(parts[label] for label in term.parts) for term in terms]
        syntax = replace(syntax, right=_written_out(first.intercept, products))
    table = cast("Table", _Remembered({name for model in models for name in model.labelled}))
    return bind(syntax.text, table, weights=first.weights, by=by, frequency=first.frequency)
