"""The labelled target samples that training may use, and keeping them out of every score."""

import numpy as np
import torch
from torch import Tensor

from lightning_da.datamodules.domains import Domain
from lightning_da.errors import UsageError
from lightning_da.tasks import is_labelled


def given_rows(labels: Tensor, num_classes: int) -> Tensor:
    """The rows of `labelled_target` that have a label."""
    if not labels.is_floating_point() and (labels >= num_classes).any():
        raise UsageError("labelled_target has classes that the source lacks. Remove them, or add them to the source.")
    if not is_labelled(labels).any():
        raise UsageError("labelled_target has no labels of the source's classes. Label it as the source is.")
    return is_labelled(labels).nonzero()[:, 0]


def drawn_rows(labels: Tensor, num_classes: int, per_class: int, seed: int) -> Tensor:
    """Up to `per_class` random rows of each source class. With one seed, a larger draw holds the smaller."""
    if labels.is_floating_point():
        raise UsageError("labels_per_class needs one class for each sample. Give labelled_target instead.")
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(labels)))
    rows = torch.cat([order[labels[order] == label][:per_class] for label in range(num_classes)])
    if not len(rows):
        raise UsageError("labels_per_class draws from the target's labels, and it has none. Give labelled_target.")
    return rows


class Relabelled(Domain):
    """A domain with other labels than its own."""

    def __init__(self, domain: Domain, labels: Tensor) -> None:
        self.domain = domain
        self.ids = domain.ids
        self.blind_order = domain.blind_order
        self.max_batch_size = domain.max_batch_size
        self.labels = labels

    def inputs(self, rows: Tensor, augment: bool = False) -> Tensor:
        return self.domain.inputs(rows, augment)

    def sparse_inputs(self, rows: Tensor) -> Tensor:
        return self.domain.sparse_inputs(rows)
