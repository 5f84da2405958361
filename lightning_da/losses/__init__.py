"""Plain tensor functions on features and logits. All compute in float32, and none needs Lightning."""

from lightning_da.losses.adversarial import (
    domain_loss,
    gradient_penalty,
    importance_weights,
    inverted_label_loss,
    wasserstein_distance,
)
from lightning_da.losses.classification import (
    class_balance,
    class_confusion,
    cross_entropy,
    entropy,
    kl_divergence,
    non_gaussianity,
)
from lightning_da.losses.consistency import view_consistency
from lightning_da.losses.discrepancy import determinacy_disparity, l1_discrepancy, margin_disparity, sliced_wasserstein
from lightning_da.losses.hardening import hardened_inputs
from lightning_da.losses.inverse_gram import inverse_gram_distances
from lightning_da.losses.kernels import gaussian_kernel
from lightning_da.losses.mmd import joint_mmd, lmmd, mmd, weighted_mmd
from lightning_da.losses.moments import (
    coral,
    group_means,
    mean_distance,
    moving_centroids,
    pairwise_coral,
    stepwise_norm_loss,
)
from lightning_da.losses.open_set import binary_entropy, one_vs_all_loss, sharedness, spread_weights
from lightning_da.losses.overlap import dice_loss, pixel_cross_entropy
from lightning_da.losses.precision import full_precision
from lightning_da.losses.self_training import (
    attraction_and_dispersal,
    clustered_labels,
    mutual_information,
    pseudo_label_loss,
)
from lightning_da.losses.separation import difference_loss, reconstruction_loss
from lightning_da.losses.transport import joint_transport
from lightning_da.losses.virtual_adversarial import adversarial_inputs, virtual_adversarial_loss

__all__ = [
    "adversarial_inputs",
    "attraction_and_dispersal",
    "binary_entropy",
    "class_balance",
    "class_confusion",
    "clustered_labels",
    "coral",
    "cross_entropy",
    "determinacy_disparity",
    "dice_loss",
    "difference_loss",
    "domain_loss",
    "entropy",
    "full_precision",
    "gaussian_kernel",
    "gradient_penalty",
    "group_means",
    "hardened_inputs",
    "importance_weights",
    "inverse_gram_distances",
    "inverted_label_loss",
    "joint_mmd",
    "joint_transport",
    "kl_divergence",
    "l1_discrepancy",
    "lmmd",
    "margin_disparity",
    "mean_distance",
    "mmd",
    "moving_centroids",
    "mutual_information",
    "non_gaussianity",
    "one_vs_all_loss",
    "pairwise_coral",
    "pixel_cross_entropy",
    "pseudo_label_loss",
    "reconstruction_loss",
    "sharedness",
    "sliced_wasserstein",
    "spread_weights",
    "stepwise_norm_loss",
    "view_consistency",
    "virtual_adversarial_loss",
    "wasserstein_distance",
    "weighted_mmd",
]
