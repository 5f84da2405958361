"""The contestants for the input pipeline alone, and for TCA."""

import numpy as np
import skada
from sklearn.neighbors import KNeighborsClassifier
from torch.utils.data import DataLoader

from benchmarks.speed import ours
from benchmarks.speed.case import Case, Tick
from lightning_da.shallow import TCA


def our_pipeline(case: Case, tick: Tick) -> None:
    for _ in ours.data_module(case).train_dataloader():
        tick()


def image_folder_pipeline(case: Case, tick: Tick) -> None:
    for _ in zip(*(DataLoader(data, case.batch_size, shuffle=True) for data in case.datasets()), strict=False):
        tick()


def tca(library: str, case: Case, tick: Tick) -> None:
    """Fit with a linear kernel, which is skada's form, and label the target. The batch size is the number of rows."""
    x = np.random.default_rng(0).normal(size=(case.batch_size, 800))
    y, is_source = np.arange(len(x)) % 10, np.arange(len(x)) < len(x) // 2
    tick()
    while True:
        if library == "skada":
            adapter = skada.TransferComponentAnalysisAdapter(kernel="linear", n_components=30)
            model = skada.make_da_pipeline(adapter, KNeighborsClassifier(1))
            model.fit(x, np.where(is_source, y, -1), sample_domain=np.where(is_source, 1, -2)).predict(x[~is_source])
        else:
            TCA(30, kernel="linear").fit(x[is_source], y[is_source], x[~is_source]).predict(x[~is_source])
        tick()
