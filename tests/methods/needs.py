"""What some methods need beyond one source of vectors and an unlabelled target."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_da import AdaBN, FineTune, JointBatch, MixStyle, RandConv
from lightning_da.methods.multi_source import MultiSource
from tests import toys


def inputs_for(method, x):
    """Six numbers as they are, or as a tiny image."""
    return x.view(-1, 1, 2, 3) if method in (RandConv, MixStyle) else x


def blobs_for(method, *args, **kwargs):
    x, y = toys.blobs(*args, **kwargs).tensors
    return TensorDataset(inputs_for(method, x), y)


def data_for(method, **options):
    parts = {"source": blobs_for(method, 60), "target": blobs_for(method, 41, shift=1.0, seed=1)}
    if issubclass(method, MultiSource):
        parts["source"] = [parts["source"], toys.blobs(30, shift=-1.0, seed=2)]
    if method is FineTune:
        parts["labelled_target"] = toys.blobs(6, shift=1.0, seed=3)
    return toys.blob_data(**parts | options)


def backbone_for(method):
    if method not in (RandConv, MixStyle):
        return toys.plain_backbone()
    backbone = nn.Sequential(nn.Conv2d(1, 6, (1, 2)), nn.Tanh(), nn.Conv2d(6, 12, 2), nn.Tanh(), nn.Flatten())
    backbone.num_features = 12
    return backbone


def small_for(method, seed=0, **options):
    torch.manual_seed(seed)
    return toys.small(method, seed, **({"backbone": backbone_for(method)} if method is MixStyle else {}) | options)


def own_backbone(method):
    """What `load` needs for the checkpoint of `small_for`."""
    return {"backbone": backbone_for(method)} if method is MixStyle else {}


def plain_options(method):
    """For a model whose DataModule says nothing, and that has no BatchNorm unless it must."""
    if issubclass(method, MultiSource):
        return {"num_domains": 2}
    return {"bottleneck": "fc16 bn"} if issubclass(method, AdaBN) else {}


def loader_for(method, batches):
    """A user's own loader of (x_s, y_s, x_t), with domains or labelled target samples only where they are needed."""
    if issubclass(method, MultiSource):
        batches = [JointBatch(*batch, source_domain=torch.arange(len(batch[0])) % 2) for batch in batches]
    if method is FineTune:
        batches = [JointBatch(*batch, x_labelled=batch[0], y_labelled=batch[1]) for batch in batches]
    return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)
