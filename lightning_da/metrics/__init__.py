"""torchmetrics: each task's scores, and scores that need no target labels."""

from lightning_da.metrics.accuracy import Accuracies
from lightning_da.metrics.confidence import BNM, InformationMaximization
from lightning_da.metrics.overlap import MaskScores
from lightning_da.metrics.regression import RegressionScores
from lightning_da.metrics.sampled import ClassAMI, DomainScores
from lightning_da.metrics.tags import TagScores

__all__ = [
    "BNM",
    "Accuracies",
    "ClassAMI",
    "DomainScores",
    "InformationMaximization",
    "MaskScores",
    "RegressionScores",
    "TagScores",
]
