import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_da.core import Continued, JointBatch, Needs, TargetMemory, Unpack
from lightning_da.core.continued import ContinuedArguments
from lightning_da.errors import UsageError
from lightning_da.losses import attraction_and_dispersal, full_precision


class AaD(Continued):
    """Attracting and dispersing: a sample should be predicted like its nearest neighbours, and unlike the others.

    Yang, Wang, Wang, Jui and van de Weijer, "Attracting and Dispersing: A Simple Approach for Source-free Domain
    Adaptation", NeurIPS 2022.
    <https://arxiv.org/abs/2205.04183>

        L = mean_i(−Σ_{j near i} p_i · p_j + λ · Σ_{m ≠ i in the batch} p_i · p_m),    λ = (1 + 10 · progress)^−β

    With a `checkpoint` or `from_model` it needs no source data. The neighbours come from a memory of the whole target.
    The second sum grows with the samples of a class in a batch, so few classes need a larger β. The authors take
    3 neighbours and β = 1 for Office-31's 31 classes, and 5 and 5 for VisDA's 12. Deviation: with your own loader or a
    stream, the memory holds the latest training batches.

    Args:
        neighbours: How many neighbours attract a sample.
        dispersal_decay: β.
    """

    needs = Needs(whole_target=True)

    def __init__(
        self, *, neighbours: int = 5, dispersal_decay: float = 5.0, **kwargs: Unpack[ContinuedArguments]
    ) -> None:
        super().__init__(**kwargs)
        if neighbours < 1:
            raise UsageError(f"neighbours is {neighbours}, but must be at least 1.")
        self.neighbours = neighbours
        self.dispersal_decay = dispersal_decay
        self.memory = TargetMemory(self.num_features, self.num_classes)

    def begin_stage(self) -> None:
        super().begin_stage()
        self.memory.clear()
        self.memory.read_target(self)

    def adapt_further(self, batch: JointBatch) -> None:
        features = self.encoder(batch.x_target)
        logits = self.head(features)
        rows = self.memory.write(self, batch, features, logits)
        nearby = _neighbours_probabilities(self.memory.features, self.memory.probabilities, rows, self.neighbours)
        attraction, dispersal = attraction_and_dispersal(*self.pooled(logits, nearby))
        weight = (1 + 10 * self.progress) ** -self.dispersal_decay
        self.update(weight * self.track("loss/dispersal", dispersal) - self.track("train/attraction", attraction))


@full_precision
def _neighbours_probabilities(features: Tensor, probabilities: Tensor, rows: Tensor, count: int) -> Tensor:
    """Of shape (samples, neighbours, classes). An empty row comes last, and attracts nothing."""
    similarity = F.normalize(features[rows]) @ features.T / features.norm(dim=1).clamp(min=1e-12)
    similarity.masked_fill_(probabilities.sum(1) == 0, -2.0)
    similarity.scatter_(1, rows[:, None], -torch.inf)
    return probabilities[similarity.topk(min(count, len(features) - 1)).indices]
