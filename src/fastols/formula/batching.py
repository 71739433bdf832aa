"""From a table's chunks to a model's batches. The model alone says how; no formula is reread."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from fastols.batch import Batch, Block, Coded, Place
from fastols.errors import DataError
from fastols.formula import expression
from fastols.formula.evaluate import Evaluator
from fastols.formula.expression import Apply, Column, Match, Node, leaves
from fastols.formula.functions import LOGICAL
from fastols.formula.labels import Coder
from fastols.formula.numbers import as_block, kind_of
from fastols.formula.quoting import quote
from fastols.levels import encode
from fastols.model import Model
from fastols.parallel import Source

if TYPE_CHECKING:
    from fastols.sources.tables.base import Chunk, Table

_LABEL_KINDS = {"O": "text", "M": "dates", "m": "times"}


def batches(
    model: Model,
    table: "Table",
    *,
    targets: bool = True,
    weights: bool = True,
    keys: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Source[Batch]:
    """The model's columns, the labels of its factors and of `keys`, and the arrays to `keep`."""
    needs = _needs(model, targets, weights, tuple(keys))
    converter = _Converter(model, needs, table, keep)
    labels = dict.fromkeys(column for column, _ in converter.coders.values())
    # A column that is needed both ways is read as labels, which are never rounded.
    numbers = [name for name in dict.fromkeys(converter.numbers.values()) if name not in labels]
    chunks = table.read(
        numbers, [*labels], converter.keep, skip_empty=needs.counts_missing, grouped=bool(model.by)
    )
    return chunks.map(converter.convert)


class _Needs(NamedTuple):
    """What a batch is made of, by the model's spelling of each name."""

    columns: list[Node]
    keys: dict[str, Node]
    weights: str | None
    numbers: list[str]
    labels: dict[str, bool]  # with whether a declared order matters
    counts_missing: bool


@lru_cache(maxsize=16)
def _needs(model: Model, targets: bool, weights: bool, more_keys: tuple[str, ...]) -> _Needs:
    columns = _columns(model)[: None if targets else -model.targets]
    keys: dict[str, Node] = {name: Column(name) for name in (*model.by, *more_keys)}
    keys |= {name: _node(name, model.inputs) for name in (*model.factors, *model.absorbed)}
    weight = model.weights if weights else None

    computed = [*columns, *(node for node in keys.values() if not isinstance(node, Column))]
    used = [leaf for node in computed for leaf in leaves(node)]
    numbers = [leaf.name for leaf in used if isinstance(leaf, Column)]
    numbers += [] if weight is None else [weight]
    labels = [leaf.name for leaf in used if isinstance(leaf, Match)]
    labels += [node.name for node in keys.values() if isinstance(node, Column)]
    fitted = [keys[name] for name in model.factors]
    ordered = {name: Column(name) in fitted for name in labels}
    counts_missing = targets and weights and model.formula is not None
    return _Needs(columns, keys, weight, numbers, ordered, counts_missing)


class _Converter:
    def __init__(self, model: Model, needs: _Needs, table: "Table", keep: Sequence[str]) -> None:
        self.model, self.needs = model, needs
        # From the model's spelling of each name to the table's.
        self.numbers = {name: table.resolve(name) for name in needs.numbers}
        self.coders = {
            name: (table.resolve(name), Coder(ordered)) for name, ordered in needs.labels.items()
        }
        self.keep = [table.resolve(name) for name in keep]
        self.kinds: dict[tuple[str, bool], tuple[str, Place]] = {}

    def convert(self, chunk: "Chunk") -> Batch:
        model, needs, arrays, place = self.model, self.needs, chunk.columns, chunk.place
        blocks = {
            name: self._block(name, arrays[column], place) for name, column in self.numbers.items()
        }
        labels = {
            name: self._coded(name, coder, arrays[column], place)
            for name, (column, coder) in self.coders.items()
        }
        evaluator = Evaluator(blocks, labels, place)
        columns = [
            blocks[node.name] if isinstance(node, Column) else evaluator.numbers(node)
            for node in needs.columns
        ]
        keys = {}
        for name, node in needs.keys.items():
            coded = labels[node.name] if isinstance(node, Column) else _computed(node, evaluator)
            keys[name] = coded if name in model.factors else coded._replace(order=None)
        inputs: list[Block | Coded] | None = None
        if needs.counts_missing:
            inputs = [blocks[name] if name in blocks else labels[name] for name in model.inputs]
        weights = None if needs.weights is None else blocks[needs.weights]
        kept = [arrays[name] for name in self.keep]
        return Batch(model, chunk.rows, columns, weights, keys, place, inputs, kept)

    def _block(self, name: str, array: pa.Array, place: Place) -> Block:
        if array.null_count == len(array):  # then its type is anyone's guess
            return np.full(len(array), np.nan)
        kind = kind_of(array.type)
        if kind not in ("numbers", "dates", "times"):
            row, value = next((i, v.as_py()) for i, v in enumerate(array) if v.is_valid)
            regressor = any(name in term.parts for term in self.model.terms) and self.model.formula
            raise DataError(
                f"{place.describe(row)}, column {name!r}: it holds {kind}, such as {value!r}, "
                "where numbers are needed. Store it as numbers throughout"
                + (f", or write C({quote(name)}) for a factor." if regressor else ".")
            )
        self._check_kind(name, False, kind, place)
        return as_block(array)

    def _coded(self, name: str, coder: Coder, array: pa.Array, place: Place) -> Coded:
        if pa.types.is_nested(array.type) and not pa.types.is_run_end_encoded(array.type):
            raise DataError(
                f"{place.describe(0)}, column {name!r}: {kind_of(array.type)} cannot be labels"
            )
        coded = coder.code(array)
        if len(coded.labels):
            kind = _LABEL_KINDS.get(coded.labels.dtype.kind, "numbers")
            self._check_kind(name, True, kind, place)
        return coded

    def _check_kind(self, name: str, labels: bool, kind: str, place: Place) -> None:
        first = self.kinds.setdefault((name, labels), (kind, place))
        if first[0] != kind:
            # Threads may come here in either order.
            (before, there), (now, here) = sorted([first, (kind, place)], key=lambda seen: seen[1])
            raise DataError(
                f"{here.describe(0)}, column {name!r}: it holds {now}, but held {before} at "
                f"{there.describe(0)}. Give it one type throughout."
            )


def _node(label: str, inputs: Collection[str]) -> Node:
    return Column(label) if label in inputs else expression.parse(label).node


def _columns(model: Model) -> list[Node]:
    """How to compute each of `model.columns`."""
    if model.formula is None:
        return [Column(name) for name in model.columns]
    inputs = set(model.inputs)
    products: dict[int, Node] = {}
    for term in model.terms:
        if term.column and term.column not in products:
            nodes = (_node(part, inputs) for part in term.parts if part not in term.factors)
            products[term.column] = _product(nodes, model.columns[term.column - 1])
    regressors = [products[j] for j, _ in enumerate(model.regressors, 1)]
    return [*regressors, *(_node(name, inputs) for name in model.target_names)]


def _product(nodes: Iterable[Node], text: str) -> Node:
    return reduce(lambda left, right: Apply(np.multiply, (left, right), text), nodes)


def _computed(node: Node, evaluator: Evaluator) -> Coded:
    """The labels of C(x > 1) are False and True, and those of other expressions are floats."""
    codes, labels, _ = encode(evaluator.numbers(node))
    logical = isinstance(node, Match) or (isinstance(node, Apply) and node.function in LOGICAL)
    return Coded(codes, labels.astype(bool) if logical else labels)
