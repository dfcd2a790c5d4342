"""What replications say of an estimator, with Monte Carlo errors (Morris, White and Crowther 2019)."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from directsem.results.schema import SampleSize
from directsem.stacks import Array, or_zero


def _mean(values: Array) -> tuple[Array, Array, Array]:
    """Each row's mean over its numbers, their standard deviation, and their count."""
    count = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1) / count
    return (
        mean,
        np.sqrt(np.nansum((values - mean[:, None]) ** 2, axis=1) / np.where(count > 1, count - 1, np.nan)),
        count,
    )


def performance(true: Array, est: Array, se: Array, covers: Array, rejects: Array) -> dict[str, Array]:
    """The arguments after `true` are (parameters, replications), NaN where a replication has no value."""
    mean, sd, used = _mean(est)
    mse, mse_sd, _ = _mean((est - true[:, None]) ** 2)
    fourth = _mean((est - mean[:, None]) ** 4)[0]
    ordered, rows = np.sort(est, axis=1), np.arange(len(est))
    found = {
        "true": true,
        "mean": mean,
        "median": (ordered[rows, (used - 1) // 2] + ordered[rows, used // 2]) / 2,
        "bias": mean - true,
        "sd": sd,
        "mse": mse,
        "mean_se": _mean(se)[0],
        "mean_mcse": sd / np.sqrt(used),
        "bias_mcse": sd / np.sqrt(used),
        # The usual sd / sqrt(2n) is far too small for the heavy tails of instrumental estimators.
        "sd_mcse": np.sqrt(np.maximum(fourth - sd**4 * (used - 3) / (used - 1), 0.0) / used) / (2 * sd),
        "mse_mcse": mse_sd / np.sqrt(used),
        "used": used,
    }
    for name, flags in (("coverage", covers), ("power", rejects)):
        share, _, count = _mean(flags)
        found |= {name: share, f"{name}_mcse": np.sqrt(share * (1 - share) / count)}
    return found


def sample_size(
    estimator: str, parameter: str, power: float, sizes: Sequence[int], powers: Array, replications: int
) -> SampleSize:
    """Power is close to a probit in the root of N. That line is fitted to the sizes nearest the target."""
    result = SampleSize(estimator=estimator, parameter=parameter, power=power, n=None)
    shares = (or_zero(powers) * replications + 0.5) / (replications + 1)
    y, goal = special.ndtri(shares), special.ndtri(power)
    nearest = np.argsort(np.abs(y - goal), kind="stable")[:4]
    x, y, shares = np.sqrt(np.array(sizes))[nearest], y[nearest], shares[nearest]
    weights = replications * np.exp(-(y**2)) / (2 * np.pi * shares * (1 - shares))
    center, level = np.average(x, weights=weights), np.average(y, weights=weights)
    spread = weights @ (x - center) ** 2
    slope = weights @ ((x - center) * y) / spread
    root = center + (goal - level) / slope
    if not (slope > 0 and 0.8 * min(sizes) <= root * abs(root) <= 1.25 * max(sizes)):
        result.note = (
            f"Power runs from {powers[0]:.2f} to {powers[-1]:.2f} over N = {min(sizes)} to {max(sizes)}. "
            "Give other sizes in 'n'."
        )
        return result
    reach = 1.96 * np.sqrt(1 / weights.sum() + (root - center) ** 2 / spread) / slope
    result.n, result.n_lower, result.n_upper = (
        int(np.ceil(max(value, 0) ** 2)) for value in (root, root - reach, root + reach)
    )
    return result
