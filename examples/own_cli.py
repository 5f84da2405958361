"""A LightningCLI of one's own: python own_cli.py fit --model DANN --model.backbone mlp --trainer.max_steps 300"""

import torch
from lightning import LightningDataModule
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from torch.utils.data import DataLoader, TensorDataset

import lightning_da.methods  # noqa: F401  Lets --model take the short names.
from lightning_da import Method


def samples(count: int, offset: float = 0.0) -> TensorDataset:
    y = torch.arange(count) % 3
    return TensorDataset(3 * torch.eye(3)[y] + torch.randn(count, 3) + offset, y)


class Sites(LightningDataModule):
    def __init__(self, batch_size: int = 32, offset: float = 1.0) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.num_classes = 3
        self.source = samples(2000)
        self.held_out = samples(200)
        self.target = samples(2000, offset)

    def train_dataloader(self) -> dict[str, DataLoader]:
        return {
            "source": DataLoader(self.source, self.batch_size, shuffle=True, drop_last=True),
            "target": DataLoader(self.target, self.batch_size, shuffle=True, drop_last=True),
        }

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.held_out, self.batch_size)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.target, self.batch_size)


class CLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("data.num_classes", "model.init_args.num_classes", apply_on="instantiate")


if __name__ == "__main__":
    # The backbone mlp learns its width from the first batch, which is too late for Lightning's summary.
    defaults = {"enable_model_summary": False}
    cli = CLI(Method, Sites, subclass_mode_model=True, seed_everything_default=0, trainer_defaults=defaults)
