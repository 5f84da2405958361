"""Data and networks that meet each method's `needs`."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_da import JointBatch
from tests import toys


def inputs_for(method, x):
    """Six numbers as they are, or as a tiny image."""
    return x.view(-1, 1, 2, 3) if method.needs.images else x


def blobs_for(method, *args, **kwargs):
    x, y = toys.blobs(*args, **kwargs).tensors
    return TensorDataset(inputs_for(method, x), y)


def data_for(method, **options):
    parts = {"source": blobs_for(method, 60), "target": blobs_for(method, 41, shift=1.0, seed=1)}
    if method.needs.several_sources:
        parts["source"] = [parts["source"], toys.blobs(30, shift=-1.0, seed=2)]
    if method.needs.target_labels:
        parts["labelled_target"] = toys.blobs(6, shift=1.0, seed=3)
    return toys.blob_data(**parts | options)


def data_with_labels(method, relabel):
    """`data_for`, with each set's labels replaced by `relabel(x, classes)`."""
    parts = {role: sets for role, sets in data_for(method).parts.items() if sets}
    changed = {
        role: [TensorDataset(x, relabel(x.flatten(1), y)) for x, y in (dataset.tensors for dataset in sets)]
        for role, sets in parts.items()
    }
    return toys.blob_data(**changed)


def backbone_for(method):
    if not method.needs.images:
        return toys.plain_backbone()
    backbone = nn.Sequential(nn.Conv2d(1, 6, (1, 2)), nn.Tanh(), nn.Conv2d(6, 12, 2), nn.Tanh(), nn.Flatten())
    backbone.num_features = 12
    return backbone


def small_for(method, seed=0, **options):
    torch.manual_seed(seed)
    return toys.small(method, seed, **({"backbone": backbone_for(method)} if method.needs.images else {}) | options)


def own_backbone(method):
    """What `load` needs for the checkpoint of `small_for`."""
    return {"backbone": backbone_for(method)} if method.needs.images else {}


def plain_options(method):
    """For a model whose DataModule says nothing, and that has no BatchNorm unless it must."""
    if method.needs.several_sources:
        return {"num_domains": 2}
    return (
        {"bottleneck": "fc16 bn"} if method.needs.batch_norm or method.needs.norm_layers else toys.as_classifier(method)
    )


def loader_for(method, batches):
    """A user's own loader of (x_s, y_s, x_t), with domains or labelled target samples only where they are needed."""
    if method.needs.several_sources:
        batches = [JointBatch(*batch, source_domain=torch.arange(len(batch[0])) % 2) for batch in batches]
    if method.needs.target_labels:
        batches = [JointBatch(*batch, x_labelled=batch[0], y_labelled=batch[1]) for batch in batches]
    return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)
