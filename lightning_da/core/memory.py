"""What a method remembers of every target sample, the same on all ranks and saved in the checkpoint."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lightning_da import ranks
from lightning_da.core.batch import JointBatch
from lightning_da.core.interface import DataProvider, WholeTarget
from lightning_da.networks import evaluating

if TYPE_CHECKING:
    from lightning_da.core.method import Method

#: Of a loader that does not number its samples, at most so many are remembered.
QUEUE_SIZE = 4096


class TargetMemory(nn.Module):
    """A memory bank with a row of features and of probabilities for each target sample. An empty row is all zeros.

    If the batches have no `target_rows`, it is a queue of the latest samples, no longer than one epoch.
    """

    features: Tensor
    probabilities: Tensor
    written: Tensor

    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(0, num_features))
        self.register_buffer("probabilities", torch.zeros(0, num_classes))
        self.register_buffer("written", torch.zeros((), dtype=torch.long))
        self.register_load_state_dict_pre_hook(_take_stored_size)

    def __len__(self) -> int:
        return len(self.features)

    def clear(self, size: int = 0) -> None:
        self.features = self.features.new_zeros(size, self.features.shape[1])
        self.probabilities = self.probabilities.new_zeros(size, self.probabilities.shape[1])
        self.written.zero_()

    @torch.no_grad()
    def read_target(self, model: "Method") -> None:
        """Fill every row from one pass in eval mode, which the ranks share, if the data can be read by row."""
        target = whole_target(model)
        if target is None:
            return
        self.clear(target.size)
        with evaluating(model.encoder, model.head):
            for batch in target.batches:
                x, _, rows, is_extracted = batch.to(model.device)
                features = model.encoder(x if is_extracted else model.prepare(x))
                self.features[rows] = features.to(self.features.dtype)
                self.probabilities[rows] = model.head(features).float().softmax(1).to(self.features.dtype)
        ranks.sum_over_ranks(self.features)
        ranks.sum_over_ranks(self.probabilities)

    @torch.no_grad()
    def write(self, model: "Method", batch: JointBatch, features: Tensor, logits: Tensor) -> Tensor:
        """Remember every rank's batch, and return the rows that this rank's samples went to."""
        count = len(features)
        total = count * ranks.world_size()
        if batch.target_rows is not None and batch.target_size is not None:
            if len(self) != batch.target_size:
                self.clear(batch.target_size)
            rows = ranks.gather_rows(batch.target_rows)
        else:
            if len(self) < total:
                self.clear(max(total, int(min(QUEUE_SIZE, total * model.trainer.num_training_batches))))
            rows = (self.written + torch.arange(total, device=features.device)) % len(self)
        self.written += total

        # A small target's sample can come twice. Every rank must keep the same of the two.
        order = torch.arange(total, device=rows.device)
        last = order.new_zeros(len(self)).scatter_reduce_(0, rows, order, "amax")[rows]
        self.features[rows] = ranks.gather_rows(features.to(self.features.dtype))[last]
        self.probabilities[rows] = ranks.gather_rows(logits.float().softmax(1).to(self.features.dtype))[last]
        return rows[ranks.rank() * count :][:count]


def whole_target(model: "Method") -> WholeTarget | None:
    data = getattr(model.trainer, "datamodule", None)
    return data.whole_target() if isinstance(data, DataProvider) else None


def _take_stored_size(memory: TargetMemory, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if f"{prefix}features" in state:
        memory.clear(len(state[f"{prefix}features"]))
