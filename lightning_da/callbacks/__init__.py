"""Label-free scores, plots, the prediction writer and the last checkpoint."""

from lightning_da.callbacks.examples import Reconstructions, RelevantRegions
from lightning_da.callbacks.label_shift import LabelShift
from lightning_da.callbacks.last_checkpoint import LastCheckpoint
from lightning_da.callbacks.masks import MaskComparison, MaskWriter
from lightning_da.callbacks.plots import ClassDistribution, ClassWeights, ConfusionMatrix, FeatureProjection
from lightning_da.callbacks.predictions import PredictionWriter
from lightning_da.callbacks.scores import SELECTION_SCORES, LabelFreeScores

__all__ = [
    "SELECTION_SCORES",
    "ClassDistribution",
    "ClassWeights",
    "ConfusionMatrix",
    "FeatureProjection",
    "LabelFreeScores",
    "LabelShift",
    "LastCheckpoint",
    "MaskComparison",
    "MaskWriter",
    "PredictionWriter",
    "Reconstructions",
    "RelevantRegions",
]
