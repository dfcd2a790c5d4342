"""The normal density of y = (x, k) given the products h, at each node of each row.

The residual r = y - μ - Πh is linear in the node's vector w, and so is z = (K r, 1, h), where K inverts the
covariance of the cells that the row has. In z the derivatives are those of `objectives/likelihood.py`, with
(1, h) in place of its constant. The batch of these arrays is the rows, or their patterns of gaps.
"""

from functools import cached_property

import numpy as np

from directsem.estimators.lms.form import Form
from directsem.model.paths import Implied
from directsem.numerics import normal, stacks
from directsem.numerics.batching import indicator
from directsem.numerics.stacks import Array
from directsem.objectives.likelihood import second_order


def _times(matrices: Array, vectors: Array) -> Array:
    """Each row's matrix, or one for all, times its vectors, (entries, ..., rows)."""
    if matrices.shape[2] == 1:
        return (matrices[..., 0] @ vectors.reshape(len(vectors), -1)).reshape(-1, *vectors.shape[1:])
    return np.einsum("ijr,j...r->i...r", matrices, vectors)


class NormalPart:
    """For some rows of one group, under one set of values. `implied` is a batch of one."""

    def __init__(
        self, form: Form, implied: Implied, columns: Array, patterns: Array, pattern_of: Array
    ) -> None:
        self.form, self.implied, self.directions = form, implied, form.directions
        p, d, t = form.paths.size, len(form.factors), len(form.products)
        self.pattern_of = np.zeros(1, dtype=int)
        if patterns.shape[1] > 1:
            used, self.pattern_of = np.unique(pattern_of, return_inverse=True)
            patterns = patterns[:, used]
        self.precision, log_determinant = stacks.invert_present(implied.covariance, patterns)
        residuals = np.vstack([columns, np.zeros((d, columns.shape[1]))]) - implied.mean
        change = np.zeros((p, len(form.varying)))
        change[p - d :, :d], change[:, -t:] = np.eye(d), -implied.vectors[:p, :t, 0]
        # z = offset + slopes w.
        self.offset = np.zeros((p + 1 + t, columns.shape[1]))
        self.offset[:p], self.offset[p] = _times(self.precision[..., self.pattern_of], residuals), 1.0
        self.slopes = np.zeros((p + 1 + t, len(form.varying), patterns.shape[1]))
        self.slopes[:p], self.slopes[-t:, -t:, :] = change.T @ self.precision, np.eye(t)[..., None]
        # r'Kr + log|Σ| = constant + 2 linear'w + w' quadratic w.
        self.constant = stacks.dot(residuals, self.offset[:p]) + log_determinant[self.pattern_of]
        self.linear = change.T @ self.offset[:p]
        self.quadratic = np.tensordot(change.T, self.slopes[:p], 1)[..., self.pattern_of]

    def log_density(self, w: Array) -> Array:
        """-(log|Σ| + r'Kr) / 2, from w, (entries, nodes, rows)."""
        inner = _times(self.quadratic, w)
        inner += 2 * self.linear[:, None]
        return (self.constant + stacks.dot(inner, w)) * -0.5

    def without_products(self) -> tuple[Array, Array]:
        """The factors' mean and covariance given each row's x, if the products had no effect."""
        d = len(self.form.factors)
        covariance = stacks.invert(self.quadratic[:d, :d])[0]
        return -stacks.dot(covariance, self.linear[:d, None]), covariance

    @cached_property
    def vectors(self) -> Array:
        """V, in which a parent's r also holds the products' effects on that parent."""
        vectors, among, t = (
            self.implied.all_vectors[..., 0],
            self.implied.among[..., 0],
            len(self.form.products),
        )
        effects = np.zeros((t, vectors.shape[1]))
        effects[:, -1 - len(among) : -1] = among[:, :t].T
        return np.vstack([vectors, effects])

    def _inner(self, matrices: Array) -> Array:
        """V'MV for each pattern's M, which may lack the last rows and columns."""
        vectors = self.vectors[: len(matrices)]
        return stacks.batch_last(vectors.T @ stacks.batch_first(matrices) @ vectors)

    def _along(self, w: Array) -> Array:
        """V'z: (vectors, ..., rows)."""
        along = _times(np.tensordot(self.vectors.T, self.slopes, 1)[..., self.pattern_of], w)
        along += (self.vectors.T @ self.offset).reshape(len(along), *[1] * (w.ndim - 2), -1)
        return along

    def _by_pattern(self, by_row: Array, weights: Array) -> Array:
        count = self.slopes.shape[2]
        members = weights[:, None] if count == 1 else indicator(self.pattern_of, count).T * weights[:, None]
        return np.reshape(by_row.reshape(-1, len(weights)) @ members, (*by_row.shape[:-1], count))

    def node_scores(self, w: Array) -> Array:
        """h (l'z)(r'z), which is the score but for a term that a row's nodes share: (parameters, ...,
        rows).
        """
        along, directions = self._along(w), self.directions
        scores: Array = along[directions.left]
        scores *= along[directions.right]
        scores[directions.left == directions.right] /= 2
        return scores

    def row_scores(self, mean: Array, covariance: Array) -> Array:
        """h l'(E[zz'] - K₀)r, from each row's mean and covariance of w: (parameters, rows)."""
        left, right, half = self.directions.left, self.directions.right, self.directions.half
        slopes = np.tensordot(self.vectors.T, self.slopes, 1)[..., self.pattern_of]
        forms = (slopes[left, :, None] * slopes[right, None]).reshape(len(left), -1, slopes.shape[2])
        spread = _times(forms, covariance.reshape(-1, mean.shape[1]))
        return self.node_scores(mean) + half * (
            spread - self._inner(self.precision)[left, right][:, self.pattern_of]
        )

    def score(self, mean: Array, covariance: Array, weights: Array) -> Array:
        """The weighted sum of `row_scores`, which needs only one matrix for all rows."""
        z = self.offset + _times(self.slopes[..., self.pattern_of], mean)
        spread = stacks.multiply(self.slopes, self._by_pattern(covariance, weights))
        residual = -(z * weights) @ z.T - spread.reshape(len(z), -1) @ self.slopes.reshape(len(z), -1).T
        p = len(self.precision)
        residual[:p, :p] += self.precision @ self._by_pattern(np.ones(len(weights)), weights)
        return -normal.traces(self._inner(residual[..., None]), self.directions)[:, 0] / 2

    def information(self, mean: Array, covariance: Array, weights: Array) -> Array:
        """The negative Hessian of the log density, averaged over nodes and summed over rows."""
        z, counts = (
            self.offset + _times(self.slopes[..., self.pattern_of], mean),
            self._by_pattern(np.ones(len(weights)), weights),
        )
        spread = stacks.multiply(self.slopes, self._by_pattern(covariance, weights))
        scatter = self._by_pattern(z * z[:, None], weights) + stacks.multiply(
            spread, stacks.transposed(self.slopes)
        )
        scatter, precision = self._inner(scatter), self._inner(self.precision)
        hessians = normal.mixed_traces(precision, 2 * scatter - precision * counts, self.directions)
        residual = (precision * counts - scatter).sum(axis=-1, keepdims=True)
        return (
            np.asarray(hessians.sum(axis=-1) + second_order(self.implied, residual, self.directions)[..., 0])
            / 2
        )
