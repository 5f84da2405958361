"""The base module, the batch types, and what methods and DataModules tell each other."""

from lightning_da.core.batch import UNLABELLED, EvalBatch, JointBatch, Outputs
from lightning_da.core.batch_norm import batch_norms, statistics_averaged, statistics_held
from lightning_da.core.class_means import ClassMeans
from lightning_da.core.continued import Continued
from lightning_da.core.interface import DataConsumer, DataInfo, FeatureExtractor
from lightning_da.core.method import Method

__all__ = [
    "UNLABELLED",
    "ClassMeans",
    "Continued",
    "DataConsumer",
    "DataInfo",
    "EvalBatch",
    "FeatureExtractor",
    "JointBatch",
    "Method",
    "Outputs",
    "batch_norms",
    "statistics_averaged",
    "statistics_held",
]
