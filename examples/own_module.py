"""A LightningModule of one's own, which adapts through the three marked lines."""

import torch
import torch.nn.functional as F
from lightning import LightningModule, Trainer, seed_everything
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_da.terms import Adversary


class Classifier(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh())
        self.head = nn.Linear(32, 2)
        self.adversary = Adversary(num_features=32)  # 1

    def training_step(self, batch: dict[str, list[Tensor]]) -> Tensor:
        x, y = batch["source"]
        features = self.encoder(x)
        loss = F.cross_entropy(self.head(features), y)
        progress = self.global_step / self.trainer.estimated_stepping_batches  # 2
        return loss + self.adversary(features, self.encoder(batch["target"][0]), progress)  # 3

    def test_step(self, batch: list[Tensor]) -> None:
        x, y = batch
        self.log("accuracy", (self.head(self.encoder(x)).argmax(1) == y).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.9)


def site(offset: float, shuffle: bool = True) -> DataLoader:
    """Both sensors see the class, but the second has another offset at each site."""
    y = torch.arange(1000) % 2
    x = (2 * y[:, None] - 1) + 0.4 * torch.randn(1000, 2) + torch.tensor([0, offset])
    return DataLoader(TensorDataset(x, y), batch_size=50, shuffle=shuffle)


if __name__ == "__main__":
    seed_everything(0)
    model = Classifier()
    trainer = Trainer(max_steps=600, log_every_n_steps=20)
    trainer.fit(model, {"source": site(0.0), "target": site(2.0)})
    trainer.test(model, site(2.0, shuffle=False))
