"""Label-free scores that need the samples themselves. Each keeps a bounded random sample of them."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

_PRIME = 2**31 - 1
_EMPTY = _PRIME  # Sorts after every real priority.


def _priorities(ids: Tensor) -> Tensor:
    """A fixed pseudo-random permutation of the ids: x → (ax + b)⁵ is one-to-one modulo this prime."""
    x = (ids % _PRIME * 1_103_515_245 + 12_345) % _PRIME
    square = x * x % _PRIME
    return square * square % _PRIME * x % _PRIME


class SampledMetric(Metric):
    """Keeps, for each domain, the `max_samples` rows whose ids have the lowest priority.

    Given each sample's `ids`, the kept rows depend neither on the order of batches nor on the number of ranks.
    """

    full_state_update = False
    higher_is_better: bool | None = True

    def __init__(self, widths: dict[str, int], max_samples: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_samples = max_samples
        # A fixed size, so that a rank without samples still has its part in the gather.
        for domain, width in widths.items():
            self.add_state(f"{domain}_rows", torch.zeros(max_samples, width), dist_reduce_fx="cat")
            self.add_state(f"{domain}_priorities", torch.full((max_samples,), _EMPTY), dist_reduce_fx="cat")
            self.add_state(f"{domain}_seen", torch.tensor(0), dist_reduce_fx="sum")

    def keep(self, domain: str, rows: Tensor, ids: Tensor | None) -> None:
        stored, priorities, seen = (getattr(self, f"{domain}_{name}") for name in ("rows", "priorities", "seen"))
        ids = seen + torch.arange(len(rows), device=rows.device) if ids is None else ids
        seen += len(rows)
        # Only the slots with the highest priorities can be displaced.
        slots = priorities.topk(min(len(rows), self.max_samples)).indices
        lowest = torch.cat([priorities[slots], _priorities(ids)]).topk(len(slots), largest=False)
        stored[slots] = torch.cat([stored[slots], rows.detach().float()])[lowest.indices]
        priorities[slots] = lowest.values

    def kept(self, domain: str) -> np.ndarray:
        rows = dim_zero_cat(getattr(self, f"{domain}_rows")).flatten(0, -2)
        priorities = dim_zero_cat(getattr(self, f"{domain}_priorities")).flatten()
        order = priorities.argsort(stable=True)[: self.max_samples]
        return rows[order[priorities[order] < _EMPTY]].cpu().numpy()

    def scalar(self, value: float) -> Tensor:
        return torch.tensor(float(value), device=self.device)


class ClassAMI(SampledMetric):
    """Adjusted mutual information between the predicted classes and a k-means clustering of the target's features.

    Musgrave, Belongie and Lim, "Three New Validators and a Large-Scale Benchmark Ranking for Unsupervised Domain
    Adaptation", 2022.
    """

    def __init__(self, num_classes: int, num_features: int, max_samples: int = 2000, **kwargs: Any) -> None:
        super().__init__({"target": num_features + 1}, max_samples, **kwargs)
        self.num_classes = num_classes

    def update(self, features: Tensor, logits: Tensor, ids: Tensor | None = None) -> None:
        self.keep("target", torch.cat([features.float(), logits.argmax(1, keepdim=True)], dim=1), ids)

    def compute(self) -> Tensor:
        # scikit-learn takes a second to import, which a run without these scores is spared.
        from sklearn.cluster import KMeans
        from sklearn.metrics import adjusted_mutual_info_score

        rows = self.kept("target")
        predictions = rows[:, -1].astype(int)
        if len(np.unique(predictions)) < 2:  # Two trivial partitions would agree perfectly.
            return self.scalar(0.0)
        with warnings.catch_warnings(action="ignore"):  # About duplicate points, which lower the score anyway.
            clusters = KMeans(min(self.num_classes, len(rows)), n_init=1, random_state=0).fit_predict(rows[:, :-1])
            return self.scalar(adjusted_mutual_info_score(predictions, clusters))


class DomainScores(SampledMetric):
    """Three scores from a linear classifier of the domains, fitted on each half and applied to the other.

    - `importance_weighted`: minus the source's cross-entropy, weighted by the density ratio p_target / p_source.
    - `dev`: the same with the weights as a control variate (You et al., "Towards Accurate Model Selection in Deep
      Unsupervised Domain Adaptation", ICML 2019).
    - `a_distance`: the proxy 2(1 − 2ε) for the classifier's balanced error ε. It is near 0 for aligned domains and 2
      for separable ones, and is a diagnostic: features that have collapsed are aligned too.
    """

    higher_is_better = None

    def __init__(self, num_features: int, max_samples: int = 2000, **kwargs: Any) -> None:
        super().__init__({"source": num_features + 1, "target": num_features}, max_samples, **kwargs)

    def update(self, features: Tensor, losses: Tensor | None = None, ids: Tensor | None = None) -> None:
        """Add held-out source samples with the loss of each, or target samples with none."""
        if losses is None:
            self.keep("target", features, ids)
        else:
            self.keep("source", torch.cat([features.float(), losses[:, None]], dim=1), ids)

    def compute(self) -> dict[str, Tensor]:
        source, target = self.kept("source"), self.kept("target")
        if min(len(source), len(target)) < 2:
            return {}
        log_ratios_s, log_ratios_t = log_density_ratios(source[:, :-1], target)
        weighted, controlled = weighted_risks(source[:, -1], np.exp(log_ratios_s.clip(max=30)))
        error = ((log_ratios_s > 0).mean() + (log_ratios_t <= 0).mean()) / 2
        scores = {"importance_weighted": -weighted, "dev": -controlled, "a_distance": 2 * (1 - 2 * error)}
        return {name: self.scalar(value) for name, value in scores.items()}


def weighted_risks(losses: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The importance-weighted risk, and DEV's estimate of it."""
    weighted = weights * losses
    variance = weights.var()
    slope = -np.cov(weighted, weights, bias=True)[0, 1] / variance if variance > 0 else 0.0
    return weighted.mean(), weighted.mean() + slope * (weights.mean() - 1)


def log_density_ratios(source: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    x = np.concatenate([source, target])
    x = x - x.mean(0)
    # Rows of unit length on average, so that the regularisation means the same for every network.
    x /= max(np.sqrt(np.square(x).sum(1).mean()), 1e-12)
    is_target = np.arange(len(x)) >= len(source)
    odd = np.arange(len(x)) % 2 == 1
    log_ratios = np.empty(len(x))
    for half in (odd, ~odd):
        # With balanced classes the logit is the log density ratio itself.
        classifier = LogisticRegression(class_weight="balanced").fit(x[~half], is_target[~half])
        log_ratios[half] = classifier.decision_function(x[half])
    return np.split(log_ratios, [len(source)])
