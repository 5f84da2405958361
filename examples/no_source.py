"""A trained torchvision ResNet-18, adapted with no source: python no_source.py WEIGHTS FOLDER CLASS CLASS..."""

import sys

import torch
from lightning import Trainer
from torchvision.models import resnet18

from lightning_da import AdaBN, predict
from lightning_da.datamodules import ImageFolders


def main(weights: str, folder: str, *classes: str) -> None:
    trained = resnet18(num_classes=len(classes))
    trained.load_state_dict(torch.load(weights, weights_only=True))

    model = AdaBN.from_model(trained, class_names=list(classes))
    Trainer(max_steps=20, limit_val_batches=0).fit(model, ImageFolders(target=folder))
    predict(model, folder, out="adapted_predictions.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
