"""Estimators that each make one of `Hedge`'s assumptions, for comparisons and pipelines."""

from typing import ClassVar

from lightning_da.shallow.hedge import Hedge


class _OneCandidate(Hedge):
    name: ClassVar[str]

    def __init__(self) -> None:
        super().__init__(candidate=self.name, embeddings=False)


class MomentMatching(_OneCandidate):
    """Gives each of the target's columns the source's mean and deviation.

    Args:
        new_shares: Whether the target's classes may be more or less common. Their shares are then estimated.
    """

    name = "columns matched"

    def __init__(self, new_shares: bool = False) -> None:
        super().__init__()
        self.new_shares = new_shares

    def _check_settings(self) -> None:
        self.candidate = "columns matched, new shares" if self.new_shares else self.name


class CorrelationAlignment(_OneCandidate):
    """CORAL: gives the target the source's means and covariance.

    Sun, Feng and Saenko, "Return of Frustratingly Easy Domain Adaptation", AAAI 2016.
    <https://arxiv.org/abs/1511.05547>

        minimise ‖AᵀTA − S‖²_F,  so A = T^(−½) S^(½)

    S and T are the source's and the target's covariances.

    Deviations: the paper maps the source to the target and trains there. Here the target is mapped to the source, after
    its columns have been given the source's means and deviations. Half the mean variance is added to both diagonals,
    where the paper adds 1.
    """

    name = "CORAL"


class LinearTransport(_OneCandidate):
    """Gives the target the source's means and covariance by the optimal transport between two Gaussians.

    Flamary, Lounici and Ferrari, "Concentration bounds for linear Monge mapping estimation and optimal transport domain
    adaptation", 2019.
    <https://arxiv.org/abs/1905.10155>

        minimise mean ‖xA − x‖²  with AᵀTA = S,  so A = T^(−½) (T^(½) S T^(½))^(½) T^(−½)

    S and T are the source's and the target's covariances.

    Deviations: the target is mapped to the source, after its columns have been given the source's means and deviations.
    Half the mean variance is added to both diagonals.
    """

    name = "linear transport"


class ImportanceWeighting(_OneCandidate):
    """Weighs the source's rows in the linear model by how much they resemble the target.

    Shimodaira, "Improving predictive inference under covariate shift by weighting the log-likelihood function", Journal
    of Statistical Planning and Inference, 2000.
    <https://doi.org/10.1016/S0378-3758(00)00115-4>

        minimise Σ_source (p_target(x) / p_source(x))^λ · loss(x, y)

    Deviations: a classifier of the domain estimates the ratio, which is clipped. λ is lowered from 1 until the
    effective sample size is a fifth of the source, where the paper chooses it by an information criterion.
    """

    name = "importance weighting"
