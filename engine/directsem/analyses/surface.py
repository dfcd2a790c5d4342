"""The moments that a model can imply, in an order that all models of the same variables share."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from scipy import linalg
lazy from scipy.optimize import least_squares

from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.iterative import Iterative
from directsem.numerics import stacks
from directsem.numerics.optimizer import Local
from directsem.numerics.stacks import Array, upper_triangle
from directsem.objectives.least_squares import ImpliedStatistics, LeastSquares
from directsem.objectives.likelihood import Likelihood, bordered


class Surface:
    """σ(θ): means and covariances for `ml`; thresholds, slopes and correlations for `dwls`."""

    def __init__(self, estimator: Iterative) -> None:
        self.estimator, self.paths, self.space = estimator, estimator.fitted_paths, estimator.space
        self.layout = estimator.layout if isinstance(estimator, DiagonallyWeighted) else None
        every = (each[:-1] for each in upper_triangle(self.paths.size + 1))
        self.first, self.second = (self.layout.first, self.layout.second) if self.layout else every
        names = [*self.paths.table.observed, ""]
        pairs = [sorted((names[i], names[j])) for i, j in zip(self.first, self.second, strict=True)]
        # An item's thresholds share a name, and the stable sort keeps them in order.
        self.order = np.array(sorted(range(len(pairs)), key=pairs.__getitem__))
        self.signature: Hashable = (str(sorted(pairs)), frozenset(self.paths.table.covariates))
        """Equal for two models if they explain the same statistics."""

    def at(self, point: Array) -> Array:
        """σ, (statistics, groups)."""
        values = self.space.values(point)
        if self.layout:
            return ImpliedStatistics(self.layout, values).vector[self.order]
        implied = self.paths.implied(values)
        moments = bordered(implied.covariance, 0.0)
        # With two levels, only the sum of a column's parts has a mean.
        parts = self.paths.table.parts_of_columns
        moments[:-1, -1] = parts.T @ parts @ implied.mean if self.paths.table.two_level else implied.mean
        return moments[self.first, self.second][self.order]

    @cached_property
    def jacobian(self) -> Array:
        """Δ at the solution, within any binding restrictions: (groups x statistics, k)."""
        local = self.estimator.local
        jacobian = local.implied.jacobian
        jacobian = jacobian if self.layout else jacobian(local.directions, self.first, self.second)
        blocks = stacks.batch_first(jacobian)[:, self.order]
        free = self.space.spread(self.directions).reshape(self.space.groups, blocks.shape[2], -1)
        return np.vstack(list(blocks @ free))

    @cached_property
    def directions(self) -> Array:
        """Those in which the free vector can move."""
        binding = self.estimator.binding[..., 0]
        return linalg.null_space(binding) if binding.any() else np.eye(self.space.size)

    def _squared_distance(self, target: Array) -> float:
        """Σ_B may be singular, so it has no likelihood of its own."""
        sd = np.append(np.nanstd(self.estimator.sample.values[0], axis=1), 1.0)
        scale, start = (
            (sd[self.first] * sd[self.second])[self.order, None],
            self.estimator.minimum.point[:, 0],
        )

        def gaps(point: Array) -> Array:
            return np.ravel((self.at(point[:, None]) - target) / scale)

        return float(least_squares(gaps, start, x_scale="jac").cost)

    def distance(self, target: Array) -> float:
        """The least discrepancy between this model and the moments `target`, as `at` gives them."""
        if self.paths.table.two_level:
            return self._squared_distance(target)
        vector, estimator, p = np.empty_like(target), self.estimator, self.paths.size
        vector[self.order], least = target, 0.0
        if not self.layout:
            moments = np.zeros((p + 1, p + 1, self.space.groups))
            moments[self.first, self.second] = moments[self.second, self.first] = vector
            least = float(estimator.local.shares @ (stacks.invert(moments[:p, :p])[1] + p))

        def objective(point: Array, members: Array) -> Local:
            if self.layout:
                return LeastSquares(self.layout, point, vector, estimator.local.weights)
            return Likelihood(
                self.paths,
                point,
                lambda *_: (moments[:p, p], moments[:p, :p], 0.0),
                members,
                estimator.local.shares,
            )

        return float(estimator._minimized(objective, estimator.minimum.point, 0).value[0]) - least
