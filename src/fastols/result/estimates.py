"""The numbers of a fit. Their names follow statsmodels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import svdvals

from fastols.batch import Floats
from fastols.errors import OptionError
from fastols.result import hypotheses, inference
from fastols.result.inference import Row, ratio
from fastols.result.robust import Covariance
from fastols.result.sample import Sample
from fastols.solve.coding import Coding
from fastols.solve.solution import Curvature, Solution


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Private arrays always have a last axis for the targets, which `_shaped` drops if y is 1-D."""

    _coding: Coding
    _solution: Solution
    _sample: Sample
    _robust: Covariance | None = None

    # Coefficients

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return list(self._coding.names[self._coding.shown])

    @property
    def targets(self) -> list[str]:
        return list(self._coding.model.target_names)

    @property
    def params(self) -> Floats:
        """The coefficients, with the intercept first."""
        return self._array(self._params)

    @property
    def coef(self) -> Floats:
        """The coefficients other than the intercept."""
        return self._array(self._params[self._coding.intercept :])

    @property
    def intercept(self) -> Any:
        """The intercept, or 0 if the model has none."""
        return self._shaped(self._params[0] if self._coding.intercept else 0 * self._solution.ssr)

    # How they were found

    @property
    def method(self) -> str:
        """ "cho_solve", "lstsq" for a solution of minimum norm, or "lsmr"."""
        return self._solution.method

    @property
    def passes(self) -> int:
        """How many times the data were read."""
        convergence = self._solution.convergence
        return convergence.passes if convergence else 1 + (self._robust is not None)

    @property
    def gradient(self) -> float:
        """The iterative solver's final relative gradient; 0 for a direct solution."""
        return self._solution.convergence.gradient if self._solution.convergence else 0.0

    @property
    def ridge(self) -> float:
        return self._solution.penalty.ridge if self._solution.penalty else 0.0

    @property
    def cov_type(self) -> str:
        return self._robust.kind if self._robust else "nonrobust"

    # Their uncertainty

    @property
    def bse(self) -> Floats:
        """Standard errors."""
        return self._array(self._bse)

    @property
    def tvalues(self) -> Floats:
        return self._array(ratio(self._params, self._bse))

    @property
    def pvalues(self) -> Floats:
        return inference.p_value(self.tvalues, self._df)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Lower and upper bounds at the level 1 - alpha, in shape (k, 2)."""
        rows = self._rows(alpha)
        return self._array(np.stack([rows.conf_low, rows.conf_high], axis=1))

    def cov_params(self) -> Floats:
        """The covariance matrix of the coefficients."""
        root = self._root
        if self._robust:
            return self._array(np.moveaxis(root.T @ self._robust.middle[0] @ root, 0, 2))
        return self._array((root.T @ root)[:, :, None] * self._variance)

    @property
    def vif(self) -> Floats:
        """Variance inflation factors: how many times the other columns widen each variance."""
        solution, curvature = self._solution, self._solution.curvature
        if curvature is None:
            return np.full(len(self._params), np.nan)
        spread = curvature.spread if solution.centred else np.square(curvature.upper).sum(axis=0)
        inflation: Floats = np.square(curvature.centred * np.sqrt(spread)).sum(axis=0)
        inflation[solution.unidentified] = np.inf
        inflation[spread == 0] = inflation[0] = np.nan
        return inflation[self._coding.shown]

    @cached_property
    def condition_number(self) -> float:
        """The ratio of the design matrix's extreme singular values, in the user's units."""
        curvature, shown = self._solution.curvature, self._coding.shown
        if curvature is None or not len(self._params):
            return math.nan
        if self.rank < len(self._params):
            return math.inf
        upper = curvature.upper.copy()
        upper[0] += upper[0, 0] * curvature.origin
        return float(svdvals(upper[shown, shown])[0]) * float(svdvals(self._root)[0])

    # Counts

    @property
    def nobs(self) -> int:
        return int(self._sample.nobs[0]) - self.n_singletons

    @property
    def n_dropped(self) -> int:
        """The rows left out for missing values, or as singletons."""
        dropped = self._sample.dropped
        return (0 if dropped is None else int(dropped[0, 0])) + self.n_singletons

    @property
    def n_missing(self) -> dict[str, int]:
        """For each column that had missing values, how many."""
        counts = () if self._sample.dropped is None else self._sample.dropped[0, 1:]
        pairs = zip(self._coding.inputs, counts, strict=False)
        return {name: int(count) for name, count in pairs if count}

    @property
    def n_singletons(self) -> int:
        """The rows left out for being alone in an absorbed level."""
        return self._solution.effects.singletons if self._solution.effects else 0

    @property
    def n_clusters(self) -> dict[str, int]:
        robust = self._robust
        if robust is None or robust.counts is None:
            return {}
        return dict(zip(robust.clusters, robust.counts[0].tolist(), strict=True))

    @property
    def rank(self) -> int:
        return self._solution.rank

    @property
    def df_model(self) -> int:
        return max(self.rank - (self._solution.centred and not self._solution.effects), 0)

    @property
    def df_resid(self) -> int:
        return max(self.nobs - self._parameters, 0)

    # Goodness of fit

    @property
    def ssr(self) -> Any:
        """The sum of squared residuals, weighted if the fit is."""
        return self._shaped(self._solution.ssr)

    @property
    def mse(self) -> Any:
        """The cost J = ssr / nobs."""
        return self.ssr / self._count

    @property
    def sigma(self) -> Any:
        """The estimated standard deviation of the errors."""
        return self._shaped(np.sqrt(self._variance))

    @property
    def rsquared(self) -> Any:
        """About the mean, or about zero if the columns do not span a constant."""
        effects = self._solution.effects
        return self._shaped(1 - self._unexplained(effects.tss if effects else self._solution.tss))

    @property
    def rsquared_within(self) -> Any:
        """The share explained of what absorbed effects leave; `rsquared` if there are none."""
        return self._shaped(1 - self._unexplained(self._solution.tss))

    @property
    def rsquared_adj(self) -> Any:
        return 1 - (1 - self.rsquared) * (self.nobs - self._solution.centred) / self._freedom

    @property
    def fvalue(self) -> Any:
        """The F statistic for all coefficients but the constant being zero."""
        solution = self._solution
        if self._robust is None:
            explained = (1 - self._unexplained(solution.tss)) * solution.tss
            return self._shaped(ratio(explained / (self.df_model or math.nan), self._variance))
        rows = hypotheses.overall(self._coding, self._curvature, solution.centred)
        if self.method == "lstsq" or not 0 < len(rows) == self.df_model:
            return self._shaped(solution.ssr * np.nan)
        gaps = rows @ np.nan_to_num(solution.coefficients[:, 0]).T
        return self._shaped(hypotheses.wald(gaps, self._curvature.centred @ rows.T, self._middle))

    @property
    def f_pvalue(self) -> Any:
        return self._shaped(hypotheses.p_value(self.fvalue, self.df_model, self._df))

    @property
    def llf(self) -> Any:
        """The Gaussian log-likelihood."""
        effects = self._solution.effects
        log_weight = self._sample.log_weight[0] - (effects.log_weight if effects else 0)
        with np.errstate(divide="ignore"):
            log_cost = np.log(2 * np.pi * self._solution.ssr / self._count)
        return self._shaped((log_weight - self.nobs * (log_cost + 1)) / 2)

    @property
    def aic(self) -> Any:
        return self._criterion(2)

    @property
    def bic(self) -> Any:
        return self._criterion(math.log(self._count))

    def _criterion(self, cost: float) -> Any:
        return cost * (math.nan if self._solution.penalty else self._parameters) - 2 * self.llf

    def _shaped(self, values: Floats) -> Any:
        return float(values[0]) if self._coding.model.flat else values.copy()

    def _array(self, values: Floats) -> Floats:
        return (values[..., 0] if self._coding.model.flat else values).copy()

    @property
    def _params(self) -> Floats:
        solution = self._solution
        values = solution.coefficients[:, 0]
        if np.count_nonzero(solution.blank):
            values = np.where(solution.blank, np.nan, values)
        return values.T[self._coding.shown]

    @property
    def _count(self) -> float:
        """The rows, or NaN for a group that has none."""
        return self.nobs or math.nan

    @property
    def _parameters(self) -> int:
        return self.rank + (self._solution.effects.df if self._solution.effects else 0)

    @property
    def _freedom(self) -> float:
        """The residual degrees of freedom, or NaN where they support no estimate."""
        return math.nan if self._solution.penalty else self.df_resid or math.nan

    @property
    def _df(self) -> float:
        """The degrees of freedom of t and F tests."""
        return float(self._robust.df[0]) if self._robust else self._freedom

    @property
    def _variance(self) -> Floats:
        return self._solution.ssr / self._freedom

    def _unexplained(self, tss: Floats) -> Floats:
        return np.minimum(self._solution.ssr / np.where(tss > 0, tss, np.nan), 1)

    @property
    def _approximate(self) -> bool:
        return self._solution.convergence is not None and not self._solution.convergence.proven

    @property
    def _curvature(self) -> Curvature:
        if self._solution.curvature is not None:
            return self._solution.curvature
        if self._approximate:
            raise OptionError(
                "standard errors need the inverse of X'X, which the iterative solver never forms. "
                'Use solver="direct" if the columns are few enough.'
            )
        raise OptionError(
            "a ridge fit is biased on purpose, so it has no errors, intervals or tests"
        )

    @property
    def _root(self) -> Floats:
        """The covariance is root' middle root."""
        if self._solution.penalty and not self._approximate:
            return np.full((1, len(self._params)), np.nan)
        root = self._curvature.uncentred
        if self._solution.notes:
            root[:, self._solution.unidentified] = np.nan
        return root[:, self._coding.shown]

    @property
    def _middle(self) -> Floats:
        """A matrix for each target, or a number that stands for a multiple of the identity."""
        middle: Floats = self._robust.middle[0] if self._robust else self._variance
        return middle

    @property
    def _bse(self) -> Floats:
        return inference.standard_errors(self._root, self._middle)

    def _rows(self, alpha: float) -> Row:
        """The table of coefficients, where those of the iterative solver have NaN for errors."""
        errors = self._params * np.nan if self._solution.convergence else self._bse
        return inference.rows(self._params, errors, self._df, alpha)
