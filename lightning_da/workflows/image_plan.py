"""Chooses, on a small sample, how `adapt` sees images: the backbone, int8 or not, and how much of the source."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_info
from sklearn.preprocessing import normalize

from lightning_da.datamodules import ImageFolders
from lightning_da.datamodules.domains import Domain
from lightning_da.datamodules.features import extracted
from lightning_da.datamodules.images import ImageDomain
from lightning_da.methods import ClosedForm
from lightning_da.networks.int8 import gains_from_int8
from lightning_da.shallow.auto import MAX_ROWS
from lightning_da.shallow.ridge import fit_ridge
from lightning_da.tasks import is_labelled
from lightning_da.workflows.environment import QUIET

DEFAULT_BACKBONE = "siglip2"
SECOND_BACKBONE = "vit_base_patch14_dinov2.lvd142m"
_CHECKED_IMAGES = 4
#: How closely int8 must keep the differences between images, as a cosine.
_FAITHFUL = 0.9
# Below these skills on the source, another backbone is tried, and a network had better be trained.
_DOUBTFUL = 0.7
_BLIND = 0.5


class ImagePlan(NamedTuple):
    """`skill` is on the source: the share of a constant guess's errors, or squared errors, that is avoided."""

    backbone: str
    allow_int8: bool = False
    source_sample: int | None = None
    skill: float = 1.0

    @property
    def is_blind(self) -> bool:
        return self.skill < _BLIND


def plan_for(
    data: ImageFolders, backbone: str | None, build: Callable[..., ClosedForm], trainer: dict[str, Any]
) -> ImagePlan:
    """Every feature that it computes is cached, so the run itself repeats nothing."""
    probe = _Probe(data, backbone or DEFAULT_BACKBONE, build, trainer)
    if not data.parts["source"]:
        return ImagePlan(probe.backbone, probe.model.allow_int8)
    # The radius for unknown classes needs more samples than a boundary does.
    count = max((30 if probe.model.predicts_unknown else 10) * data.num_classes, 200)
    own = probe.scores(count)
    if own.skill < _DOUBTFUL and backbone is None and not probe.model.descriptions:
        rank_zero_info("SigLIP 2 does not tell the source's labels well. Trying DINOv2, a download of 350 MB once")
        del probe.model  # One backbone at a time is in memory.
        probe = _Probe(data, SECOND_BACKBONE, build, trainer)
        if (other := probe.scores(count)).skill > own.skill + 0.03:
            own = other
        else:
            probe = _Probe(data, DEFAULT_BACKBONE, build, trainer)

    earlier = None
    while own.used < min(own.available, MAX_ROWS) and not _is_enough(own, earlier):
        count *= 2
        earlier = own
        own = probe.scores(count)
    is_sample = own.used < own.available
    if is_sample:
        rank_zero_info(f"Using {own.used:,} of the source's {own.available:,} images, since more would add little")
    return ImagePlan(probe.backbone, probe.model.allow_int8, count if is_sample else None, own.skill)


class _Scores(NamedTuple):
    used: int
    available: int
    skill: float
    skill_of_names: float


def _is_enough(own: _Scores, earlier: _Scores | None) -> bool:
    """Names that do as well as the source leave it little to teach. Small samples are too noisy to show a plateau."""
    if own.skill_of_names >= max(own.skill - 0.05, 0.8):
        return True
    return earlier is not None and (own.skill >= 0.97 or (own.used >= 2000 and own.skill < earlier.skill + 0.005))


class _Probe:
    def __init__(
        self, data: ImageFolders, backbone: str, build: Callable[..., ClosedForm], trainer: dict[str, Any]
    ) -> None:
        self.data = data
        self.backbone = backbone
        self.model = build(backbone=backbone)
        self.model.trainer = Trainer(**trainer, **QUIET)
        self.model.trainer.datamodule = data  # type: ignore[attr-defined]
        self.model.setup("predict")
        self.model.to(self.model.trainer.strategy.root_device)
        self.extractor = self.model.feature_extractor()
        assert self.model.frozen is not None
        if gains_from_int8(self.model.frozen, self.model.device):
            self._try_int8()

    def scores(self, count: int) -> _Scores:
        """Each image of a sample of the source is predicted by a ridge regression on the others."""
        sources = self.data.parts["source"]
        available = sum(int(is_labelled(domain.labels).sum()) for domain in self._domains("source"))
        self.data.source_sample = count
        try:
            domains = self._domains("source")
        finally:
            self.data.source_sample = None
        x = normalize(np.concatenate([self._features(domain) for domain in domains]))
        y = torch.cat([domain.labels for domain in domains]).numpy()
        if len(y) < 10 * len(sources) or (self.data.task == "multiclass" and len(y) < 3 * self.data.num_classes):
            return _Scores(len(y), available, 1.0, 0.0)  # Too few to judge by.
        if self.data.task == "regression":
            is_whole = ~np.isnan(y).any(1)
            errors = np.square(fit_ridge(x[is_whole], y[is_whole])[1] - y[is_whole]).mean(0)
            return _Scores(len(y), available, float(1 - np.mean(errors / y[is_whole].var(0).clip(min=1e-12))), 0.0)
        names = self.model.name_vectors()
        left_out = fit_ridge(x, np.eye(self.data.num_classes)[y])[1]
        of_names = 0.0 if names is None else _balanced_skill(x @ names.T, y)
        # Centred, a rare class's scores have their chance.
        return _Scores(len(y), available, _balanced_skill(left_out - left_out.mean(0), y), of_names)

    def _try_int8(self) -> None:
        """It is checked on a few images of each domain, chosen by their content."""
        domains = [*self._domains("source")[:1], *self._domains("target")]
        samples = [domain.few(_CHECKED_IMAGES * 2 // len(domains)) for domain in domains]
        in_floats = self.extractor
        exact = np.concatenate([self._features(sample) for sample in samples])
        self.model.allow_int8 = True
        self.extractor = self.model.feature_extractor()
        rounded = np.concatenate([self._features(sample) for sample in samples])
        first, second = (normalize(normalize(x) - normalize(exact).mean(0)) for x in (exact, rounded))
        if not np.mean((first * second).sum(1)) >= _FAITHFUL:
            self.model.allow_int8 = False
            self.extractor = in_floats

    def _domains(self, role: str) -> list[ImageDomain]:
        assert self.model.data_info is not None
        return [cast(ImageDomain, self.data.open(part, role, self.model.data_info)) for part in self.data.parts[role]]

    def _features(self, domain: Domain) -> np.ndarray:
        assert self.extractor is not None
        return extracted(domain, self.extractor, self.data.cache, together=False).x.numpy()


def _balanced_skill(scores: np.ndarray, y: np.ndarray) -> float:
    """The mean of the classes' recalls, from 0 at chance to 1."""
    guesses = scores.argmax(1)
    recalls = [np.mean(guesses[y == label] == label) for label in np.unique(y)]
    return float((np.mean(recalls) - 1 / len(recalls)) / max(1 - 1 / len(recalls), 1e-9))
