"""Replaces a domain's inputs by the features of a frozen backbone."""

import torch

from lightning_da.core import FeatureExtractor
from lightning_da.datamodules.cache import RowCache
from lightning_da.datamodules.domains import Domain, TensorDomain


def extracted(domain: Domain, extractor: FeatureExtractor, cache: RowCache, together: bool) -> TensorDomain:
    """The same samples as features, computed without augmentation unless they are cached."""
    features = cache.rows(
        f"features {extractor.key}",
        domain.feature_keys(cache, together),
        lambda rows: extractor.extract(domain.inputs(rows)),
        "Extracting features",
        together=together,
    )
    result = TensorDomain(torch.from_numpy(features), domain.labels, domain.ids)
    result.blind_order = domain.blind_order
    return result
