"""What is being fitted, apart from any data."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Term:
    """One numeric column times the indicators of some factors."""

    parts: tuple[str, ...]  # as written; the factors are among them
    column: int  # 0 for ones, otherwise 1 + its place in `Model.columns`
    factors: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ":".join(self.parts)


@dataclass(frozen=True)
class Model:
    columns: tuple[str, ...]  # the numeric columns of a batch: regressors, then targets
    targets: int
    terms: tuple[Term, ...]  # of a formula, in the order written, without the intercept
    inputs: tuple[str, ...]  # the user's columns, among which missing values are counted
    intercept: bool = True
    flat: bool = True  # one target, and results have no axis for it
    named: bool = True  # whether the user named the columns, so that frames match by name
    frequency: bool = False  # whether weights count repeated rows
    by: tuple[str, ...] = ()  # the keys of a fit per group
    formula: str | None = None
    weights: str | None = None  # the column of weights in a table
    labelled: tuple[str, ...] = ()  # the inputs that a formula took as factors without C()
    references: tuple[tuple[str, str | float], ...] = ()  # the levels chosen by C(g, ref=)
    absorbed: tuple[str, ...] = ()  # the factors after `|`

    def __hash__(self) -> int:
        """Cheap, since caches ask with each batch, and there may be a million columns."""
        return hash((self.formula, len(self.columns)))

    @property
    def regressors(self) -> tuple[str, ...]:
        return self.columns[: -self.targets]

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.columns[-self.targets :]

    def all_terms(self) -> tuple[Term, ...]:
        """Without a formula, each regressor is a term. There may be millions, so none is stored."""
        if self.formula is not None:
            return self.terms
        return tuple(Term((name,), j) for j, name in enumerate(self.regressors, 1))

    @cached_property
    def factors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term.factors))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Every column of labels by which moments are kept."""
        return tuple(dict.fromkeys((*self.by, *self.factors, *self.absorbed)))


@lru_cache(maxsize=2)  # a million names take 80 MB
def matrix_model(
    regressors: tuple[str, ...] | int,
    targets: tuple[str, ...] | int,
    *,
    intercept: bool,
    flat: bool,
    frequency: bool,
    by: tuple[str, ...],
) -> Model:
    """The model of `fit(X, y)`, given the names of the columns or else their number."""
    named = not isinstance(regressors, int)
    if isinstance(regressors, int):
        regressors = tuple(f"x{j}" for j in range(regressors))
    if isinstance(targets, int):
        targets = ("y",) if flat else tuple(f"y{j}" for j in range(targets))
    columns = regressors + targets
    inputs = (*columns, "weights", *by)
    return Model(columns, len(targets), (), inputs, intercept, flat, named, frequency, by)
