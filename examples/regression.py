"""Predicts a concentration from spectra, on a second instrument whose baseline has drifted."""

import numpy as np
import pandas as pd
from lightning import Trainer, seed_everything

from lightning_da import DAN, SourceOnly
from lightning_da.datamodules import Tables


def measure(drift: float) -> pd.DataFrame:
    bands = np.linspace(0, 1, 20)
    ppm = np.random.uniform(200, 900, 800)
    spectra = ppm[:, None] / 900 * np.exp(-(((bands - 0.5) / 0.2) ** 2)) + drift * bands
    spectra += np.random.normal(0, 0.05, spectra.shape)
    return pd.DataFrame(spectra).add_prefix("band_").assign(ppm=ppm)


if __name__ == "__main__":
    seed_everything(0)
    lab = measure(drift=0.0)
    field = measure(drift=0.2)
    errors = {}
    for method in (SourceOnly, DAN):
        model = method(backbone="mlp", task="regression")
        Trainer(max_steps=500).fit(model, Tables(lab, field.drop(columns="ppm"), label="ppm"))
        errors[method.__name__] = float(np.abs(model.predict(field) - field.ppm).mean())
    print("Mean absolute error in the field, in ppm:", errors)
