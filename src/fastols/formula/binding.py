"""Giving a formula its meaning on a table: which columns the dot stands for, and which are factors.

A model keeps the user's spelling of each name, so that files whose headers differ in order or in
letter case give equal models.
"""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fastols.errors import FormulaError
from fastols.formula.expression import Column, Part, inputs_of, plain
from fastols.formula.syntax import Item, Syntax, expand, read
from fastols.model import INTERCEPT, Model, Term

if TYPE_CHECKING:
    from fastols.sources.tables.base import Table


class _Draft(NamedTuple):
    """A formula with its terms written out, before it is known which columns hold labels."""

    syntax: Syntax
    intercept: bool
    products: list[tuple[Part, ...]]
    regressors: list[Part]
    inputs: tuple[str, ...]
    bare: dict[str, str]  # the column of each regressor that is a factor if that holds labels


def bind(
    formula: str, table: "Table", *, weights: str | None, by: tuple[str, ...], frequency: bool
) -> Model:
    """Ask the table what it alone knows. The rest follows from the answers, and is remembered."""
    syntax = read(formula)
    aside = by if weights is None else (weights, *by)
    # Names that are only subtracted are looked up too, or `. - typo` would remove nothing.
    spelling = {table.resolve(name): name for name in (*aside, *syntax.inputs)}
    dot = None
    if syntax.has_dot:
        taken = set(map(table.resolve, (*aside, *inputs_of([*syntax.targets, *syntax.absorbed]))))
        dot = tuple(spelling.get(name, name) for name in table.names if name not in taken)
    bare = _draft(formula, dot, aside).bare
    labelled = [label for label, name in bare.items() if table.holds_labels(table.resolve(name))]
    return _model(formula, dot, tuple(labelled), weights, by, frequency)


@lru_cache(maxsize=16)
def _draft(formula: str, dot: tuple[str, ...] | None, aside: tuple[str, ...]) -> _Draft:
    syntax = read(formula)
    intercept, products = expand(syntax.right, tuple(map(plain, dot or ())))
    if dot is not None:
        syntax = replace(syntax, right=_written_out(intercept, products))
    intercept = intercept or bool(syntax.absorbed)
    regressors = list(dict.fromkeys(part for product in products for part in product))
    parts = [*regressors, *syntax.targets, *syntax.absorbed]
    inputs = tuple(dict.fromkeys([*inputs_of(parts), *aside]))
    _check(syntax, intercept, products, set(inputs))
    bare = {p.label: p.node.name for p in regressors if not p.factor and isinstance(p.node, Column)}
    return _Draft(syntax, intercept, products, regressors, inputs, bare)


@lru_cache(maxsize=16)
def _model(
    formula: str,
    dot: tuple[str, ...] | None,
    labelled: tuple[str, ...],
    weights: str | None,
    by: tuple[str, ...],
    frequency: bool,
) -> Model:
    aside = by if weights is None else (weights, *by)
    syntax, intercept, products, regressors, inputs, bare = _draft(formula, dot, aside)
    holding = set(labelled)
    columns: list[str] = []
    places: dict[frozenset[str], int] = {frozenset(): 0}
    terms = []
    for product in products:
        labels = tuple(part.label for part in product)
        factors = tuple(part.label for part in product if part.factor or part.label in holding)
        numbers = [label for label in labels if label not in factors]
        if frozenset(numbers) not in places:
            columns.append(":".join(numbers))
            places[frozenset(numbers)] = len(columns)
        terms.append(Term(labels, places[frozenset(numbers)], factors))

    return Model(
        columns=(*columns, *(part.label for part in syntax.targets)),
        targets=len(syntax.targets),
        terms=tuple(terms),
        inputs=inputs,
        intercept=intercept,
        flat=len(syntax.targets) == 1,
        frequency=frequency,
        by=by,
        formula=syntax.text,
        weights=weights,
        labelled=tuple(dict.fromkeys(bare[label] for label in labelled)),
        references=tuple((p.label, p.reference) for p in regressors if p.reference is not None),
        absorbed=tuple(part.label for part in syntax.absorbed),
    )


def _written_out(intercept: bool, products: list[tuple[Part, ...]]) -> tuple[Item, ...]:
    items: list[Item] = []
    for product in products:
        for i, part in enumerate(product):
            items += [":" if i else "+", part]
    return (*(items[1:] or ["1"]), *(() if intercept else ("-", "1")))


def _check(
    syntax: Syntax, intercept: bool, products: list[tuple[Part, ...]], inputs: set[str]
) -> None:
    if not products and not intercept:
        raise FormulaError(f"{syntax.text} has no terms and no intercept, so nothing to fit")
    for target in syntax.targets:
        if (target,) in products:
            raise FormulaError(f"{target.label!r} is both a target and a term. Remove one.")
    if intercept and (plain(INTERCEPT),) in products:
        raise FormulaError(
            f"the column {INTERCEPT!r} has the name of the intercept. Leave it out, or write - 1."
        )
    # A model tells a column from an expression by whether its label is among the inputs.
    for part in syntax.parts:
        if not part.is_plain and part.label in inputs:
            raise FormulaError(f"{part.label} is both a column and an expression. Rename it.")
