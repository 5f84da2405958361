"""Ridge regression with its penalty chosen by leaving each row out in turn, which one decomposition gives."""

import numpy as np
import scipy.linalg

from lightning_da.shallow.layers import Layer


def fit_ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> tuple[Layer, np.ndarray]:
    """The layer, and each row's prediction by the others. `y` has a column for each output."""
    weights = np.ones(len(x)) if weights is None else weights / weights.mean()
    centre = np.average(x, axis=0, weights=weights)
    mean = np.average(y, axis=0, weights=weights)
    root = np.sqrt(weights)[:, None]
    rows = (x - centre) * root
    is_wide = rows.shape[1] > len(rows)
    variances, axes = scipy.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows, driver="evd")
    is_real = variances > 1e-10 * variances[-1]
    variances = variances[is_real]
    left = axes[:, is_real] if is_wide else rows @ (axes[:, is_real] / np.sqrt(variances))
    along = left.T @ ((y - mean) * root)
    squares = np.square(left)

    def left_out(penalty: float) -> np.ndarray:
        kept = variances / (variances + penalty)
        leverage = squares @ kept + weights / len(x)
        return y - (y - mean - left @ (kept[:, None] * along) / root) / (1 - leverage).clip(min=1e-9)[:, None]

    penalties = max(variances.sum() / len(x), 1e-30) * np.geomspace(1e3, 1e-4, 15)
    errors = np.array([weights @ np.square(left_out(penalty) - y).sum(1) for penalty in penalties])
    # Among near ties the larger penalty, which carries over better.
    penalty = penalties[np.argmax(errors <= 1.02 * errors.min())]
    weight = rows.T @ (left @ (along / (variances + penalty)[:, None]))
    return Layer(weight, mean - centre @ weight), left_out(penalty)
