"""The base module, the batch types, and what methods and DataModules tell each other."""

from lightning_da.core.arguments import SharedArguments, Unpack
from lightning_da.core.batch import Activations, EvalBatch, JointBatch, Outputs, Pair
from lightning_da.core.class_means import ClassMeans
from lightning_da.core.continued import Continued
from lightning_da.core.interface import DataConsumer, DataInfo, FeatureExtractor
from lightning_da.core.memory import TargetMemory
from lightning_da.core.method import Method
from lightning_da.core.needs import Needs
from lightning_da.networks.batch_norm import batch_norms, statistics_averaged, statistics_held
from lightning_da.tasks import ALL_TASKS, UNLABELLED

__all__ = [
    "ALL_TASKS",
    "UNLABELLED",
    "Activations",
    "ClassMeans",
    "Continued",
    "DataConsumer",
    "DataInfo",
    "EvalBatch",
    "FeatureExtractor",
    "JointBatch",
    "Method",
    "Needs",
    "Outputs",
    "Pair",
    "SharedArguments",
    "TargetMemory",
    "Unpack",
    "batch_norms",
    "statistics_averaged",
    "statistics_held",
]
