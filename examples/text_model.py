"""A Hugging Face encoder on CSV files with the columns text and label: python text_model.py SOURCE TARGET MODEL"""

import sys
from typing import Any

import pandas as pd
import torch
from lightning import Trainer, seed_everything
from torch.utils.data import DataLoader
from transformers import AutoModel, AutoTokenizer

from lightning_da import DANN
from lightning_da.datamodules import DomainDataModule


def main(source_file: str, target_file: str, name: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
    seed_everything(0)
    source = pd.read_csv(source_file)
    target = pd.read_csv(target_file)
    indices, classes = pd.factorize(source.label, sort=True)
    tokenizer = AutoTokenizer.from_pretrained(name)

    def collate(items: list[tuple[str, int]]) -> tuple[Any, torch.Tensor]:
        texts, labels = zip(*items, strict=True)
        tokens = tokenizer(list(texts), padding=True, truncation=True, max_length=64, return_tensors="pt")
        return tokens, torch.tensor(labels)

    labelled = list(zip(source.text, indices, strict=True))
    unlabelled = [(text, -1) for text in target.text]
    data = DomainDataModule(
        labelled, unlabelled, batch_size=16, collate_fn=collate, class_names=list(map(str, classes))
    )
    encoder = AutoModel.from_pretrained(name).train()
    model = DANN(backbone=encoder, num_classes=len(classes), optimizer="adamw", discriminator="fc256 relu")
    Trainer(max_steps=150).fit(model, data)

    target["prediction"] = model.predict(DataLoader(unlabelled, 64, collate_fn=collate))
    target.to_csv("text_predictions.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
