"""A LightningCLI of one's own: python own_cli.py fit --model DANN --model.backbone mlp --trainer.max_steps 300"""

import torch
from lightning import LightningDataModule
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from torch.utils.data import DataLoader, TensorDataset

import lightning_da.methods  # noqa: F401  Lets --model take the short names.
from lightning_da import Method


class Sites(LightningDataModule):
    def __init__(self, batch_size: int = 32, offset: float = 1.0) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.num_classes = 3
        y = torch.arange(600) % 3
        self.source = TensorDataset(3 * torch.eye(3)[y] + torch.randn(600, 3), y)
        self.target = TensorDataset(3 * torch.eye(3)[y] + torch.randn(600, 3) + offset, y)

    def train_dataloader(self) -> dict[str, DataLoader]:
        return {
            "source": DataLoader(self.source, self.batch_size, shuffle=True, drop_last=True),
            "target": DataLoader(self.target, self.batch_size, shuffle=True, drop_last=True),
        }

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.target, self.batch_size)


class CLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("data.num_classes", "model.init_args.num_classes", apply_on="instantiate")


if __name__ == "__main__":
    cli = CLI(Method, Sites, subclass_mode_model=True, seed_everything_default=0)
