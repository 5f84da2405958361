"""torchmetrics: accuracy, and scores that need no target labels."""

from lightning_da.metrics.accuracy import Accuracies
from lightning_da.metrics.confidence import BNM, InformationMaximization
from lightning_da.metrics.sampled import ClassAMI, DomainScores

__all__ = ["BNM", "Accuracies", "ClassAMI", "DomainScores", "InformationMaximization"]
