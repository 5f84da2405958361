"""Matches the two domains' covariances as well as their means."""

import numpy as np

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.candidates.base import Change, MappingCandidate, Problem
from lightning_da.shallow.candidates.moments import matched_moments

_MAX_WIDTH = 1024
#: This share of the mean variance is added to both covariances.
_RIDGE = 0.5


class Coral(MappingCandidate):
    """Sun, Feng and Saenko, "Return of Frustratingly Easy Domain Adaptation", AAAI 2016: A = T^(−½) S^(½)."""

    name = "CORAL"
    description = "The columns are also remixed, so that they vary together as they do in the source."
    assumes = "instrument"

    def applies(self, problem: Problem) -> bool:
        return problem.continuous.sum() >= 2 and problem.source.shape[1] <= _MAX_WIDTH

    def weight(self, problem: Problem, changed: Change | None) -> float:
        # On classes it has not done better than matching the columns.
        return float(changed == "instrument" and problem.is_regression)

    def mapping(self, problem: Problem) -> Description:
        moments = matched_moments(problem, None)
        used = problem.continuous
        source = problem.source[:, used]
        target = descriptions.run(moments, problem.target)[:, used]
        ridge = _RIDGE * source.var(0).mean() * np.eye(used.sum())
        weight = np.eye(len(used))
        weight[np.ix_(used, used)] = self.matrix(np.cov(source.T) + ridge, np.cov(target.T) + ridge)
        mean = problem.source.mean(0)
        return descriptions.chain(moments, descriptions.affine(weight, mean - mean @ weight))

    def matrix(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _power(target, -0.5) @ _power(source, 0.5)


class LinearTransport(Coral):
    """The optimal transport between two Gaussians: A = T^(−½) (T^(½) S T^(½))^(½) T^(−½).

    Flamary, Lounici and Ferrari, "Concentration bounds for linear Monge mapping estimation and optimal transport domain
    adaptation", 2019.
    """

    name = "linear transport"
    description = "The columns are remixed to vary as in the source, moving each row as little as possible."

    def matrix(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        root = _power(target, 0.5)
        inverse = _power(target, -0.5)
        return inverse @ _power(root @ source @ root, 0.5) @ inverse


def _power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return (axes * variances.clip(min=1e-12) ** exponent) @ axes.T
