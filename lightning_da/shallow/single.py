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
    """CORAL (Sun, Feng and Saenko, AAAI 2016): gives the target the source's means and covariance."""

    name = "CORAL"


class LinearTransport(_OneCandidate):
    """The same by the optimal transport between two Gaussians (Flamary, Lounici and Ferrari, 2019)."""

    name = "linear transport"


class ImportanceWeighting(_OneCandidate):
    """Weighs the source's rows in the linear model by how much they resemble the target (Shimodaira, JSPI 2000)."""

    name = "importance weighting"
