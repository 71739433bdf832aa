"""Arrays and tables behind one way to go through their batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from fastols.batch import Array, Batch
from fastols.errors import FastOLSError, OptionError
from fastols.model import Model
from fastols.parallel import Source
from fastols.recipe import Recipe
from fastols.sources.arrays import array_source, draw, lone_batch
from fastols.sources.matrix import matrix
from fastols.state.total import Sum, reduce_source

if TYPE_CHECKING:
    from fastols.sources.tables.base import Table


@dataclass(kw_only=True)
class Given:
    """Data as the user gave them, and how to go through them."""

    by: tuple[str, ...] = ()  # the names of keys that came as arrays
    clusters: tuple[str, ...] = ()
    threads: int | None = None
    progress: bool | None = None

    @property
    def once(self) -> bool:
        raise NotImplementedError

    def batches(self, model: Model | Recipe, *, drop: bool, targets: bool = True) -> Source[Batch]:
        raise NotImplementedError

    def bind(self, model: Model | Recipe) -> Model | Recipe:
        """The model, if these data can give it before their rows are gone through."""
        return model

    def reduce(
        self, model: Model | Recipe, reducer: Callable[[Batch], Sum], *, drop: bool
    ) -> Sum | None:
        """The sum of what `reducer` makes of each batch, or None if there is no batch."""
        return reduce_source(self.batches(model, drop=drop), reducer, self.threads, self.progress)

    def require_rereadable(self, what: str = "robust errors need a second pass") -> None:
        if self.once:
            raise OptionError(
                f"{what}, and this source can be read only once. Pass a list, or a function that "
                "returns a fresh iterator."
            )


@dataclass
class Arrays(Given):
    """X and y, or chunks of them, with any labels that run along their rows."""

    X: Any
    y: Any = None
    weights: Any = None
    keys: Mapping[str, Array] = field(default_factory=dict)
    products: bool = True  # whether the batches will become Gram matrices

    @property
    def once(self) -> bool:
        return isinstance(self.X, Iterator)

    def batches(self, model: Model | Recipe, *, drop: bool, targets: bool = True) -> Source[Batch]:
        start = model if isinstance(model, Model) else model.matrix_model
        options = {"drop": drop, "targets": targets, "products": self.products}
        return array_source(start, self.X, self.y, self.weights, self.keys, **options)

    def reduce(
        self, model: Model | Recipe, reducer: Callable[[Batch], Sum], *, drop: bool
    ) -> Sum | None:
        start = model if isinstance(model, Model) else model.matrix_model
        if (
            self.keys
            or self.progress
            or not (lone := lone_batch(start, self.X, self.y, self.weights))
        ):
            return super().reduce(model, reducer, drop=drop)
        return reducer(lone)

    def width(self) -> int:
        """The columns of X. Whatever is wrong with it is left for `batches` to report."""
        return _width(self._first_chunk() if self.y is None else self.X)

    def _first_chunk(self) -> Any:
        """The X of the first chunk that has columns. What is drawn is kept for the first pass."""
        X = self.X
        if isinstance(X, tuple) and X and not isinstance(X[0], tuple):
            return X[0]
        if hasattr(X, "shape") or isinstance(X, str | dict):
            return None
        chunks = draw(X)
        if not isinstance(chunks, Iterable):
            return None
        rest, drawn, first = iter(chunks), [], None
        for chunk in rest:
            drawn.append(chunk)
            first = chunk[0] if isinstance(chunk, tuple | list) and chunk else None
            if not (isinstance(first, list) and not first) and getattr(first, "shape", 0) != (0,):
                break
        # Unlike a list, its iterator lets go of the chunks once they are used.
        resumed = [chain(iter(drawn), rest)]
        if isinstance(X, Iterator):
            self.X = resumed[0]
        elif not isinstance(X, list | tuple):
            self.X = lambda: resumed.pop() if resumed else draw(X)
        return first


def _width(X: Any) -> int:
    if hasattr(X, "shape"):
        return X.shape[1] if len(X.shape) == 2 else 1
    with suppress(FastOLSError):
        return matrix(X[:1] if isinstance(X, list) else X, "X").width
    return 0


@dataclass
class Tabular(Given):
    table: "Table"
    keep: Sequence[str] = ()
    weighted: bool = True  # whether to read the model's weights
    required: tuple[str, ...] = ()  # further columns, read only to see which rows lack them
    numbered: bool = False  # whether `reduce` needs each row's number, even at the cost of a pass

    @property
    def once(self) -> bool:
        return self.table.once

    def bind(self, model: Model | Recipe) -> Model | Recipe:
        from fastols.sources.tables.base import NoChunks

        with suppress(NoChunks):
            return model if isinstance(model, Model) else model.table_model(self.table)
        return model

    def batches(self, model: Model | Recipe, *, drop: bool, targets: bool = True) -> Source[Batch]:
        from fastols.formula import batches
        from fastols.sources.tables.base import NoChunks

        with suppress(NoChunks):
            if isinstance(model := self.bind(model), Model):
                return batches(
                    model,
                    self.table,
                    targets=targets,
                    weights=self.weighted,
                    keys=(*self.clusters, *self.required),
                    keep=self.keep,
                )
        return Source(list, 0)

    def requiring(self, names: Iterable[str]) -> "Tabular":
        """With those of these columns that the table has as `required`."""
        from fastols.sources.tables.base import NoChunks

        found = []
        for name in names:
            with suppress(FastOLSError, NoChunks):
                self.table.resolve(name)
                found.append(name)
        return replace(self, required=tuple(found))
