"""Input past a limit is refused before it is read, and below it memory grows with the data."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from tests.memory import needs_linux, peak_megabytes

pytestmark = needs_linux
SETUP = """
import numpy as np, pytest, scipy.sparse, sklearn.datasets, sklearn.manifold
from lightning_da import DANN, adapt
from lightning_da.datamodules import ImageFolders, Tables
from lightning_da.errors import UsageError
from lightning_da.shallow import TCA, PropagatedLDA
from tests.toys import trainer
"""


def test_each_limit_is_refused_in_little_memory():
    header = {"descr": "<f4", "fortran_order": False, "shape": (100_000, 30_000)}
    with Path("huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.write("huge.npy", "X.npy")
    with Path("huge.csv").open("wb") as file:
        file.truncate(4 * 10**9 + 1)  # It takes no room on disk.
    Path("bomb.csv.gz").write_bytes(gzip.compress(bytes(10**8)) * 41)
    Path("ragged.csv").write_text(",".join(f"c{n}" for n in range(20_000)) + ",label\n" + "1,2\n" * 200_000)
    nothing = pyarrow.table({f"c{n}": pyarrow.nulls(2_000_001) for n in range(1000)})
    pyarrow.parquet.write_table(nothing, "huge.parquet")
    Path("wide.svmlight").write_text("0 0:1\n1 " + " ".join(f"{n}:1" for n in range(500_001)))
    work = """
for name in ("huge.npy", "huge.npz", "huge.csv", "bomb.csv.gz", "ragged.csv", "huge.parquet", "wide.svmlight"):
    with pytest.raises(UsageError, match="limit"):
        Tables(name).train_dataloader()
with pytest.raises(UsageError, match="4096"):
    ImageFolders(image_size=(10, 5000))
x = scipy.sparse.eye(20_000, format="csr")
for estimator in (TCA(), TCA(kernel="rbf"), PropagatedLDA()):
    with pytest.raises(UsageError, match="limit"):
        estimator.fit(x, np.arange(20_000) % 2, x)
"""
    assert peak_megabytes(SETUP, work, cap=1500) < 300


def test_sparse_data_stays_sparse():
    for seed, name in enumerate(("source", "target")):
        random = np.random.default_rng(seed)
        labels = np.arange(2000) % 2
        noise = scipy.sparse.random(2000, 100_000, density=2e-4, random_state=random, data_rvs=np.ones)
        marks = scipy.sparse.csr_array((np.full(2000, 3), (np.arange(2000), labels * 10**9)), shape=(2000, 2 * 10**9))
        noise.resize(2000, 2 * 10**9)
        dump_svmlight_file(scipy.sparse.csr_matrix(noise + marks), labels, f"{name}.svmlight")
    work = """
found = adapt("source.svmlight", "target.svmlight", "run")
assert found.scores[found.estimator.choice_]["accuracy"] > 0.95
trainer(max_steps=3).fit(DANN(backbone="mlp", num_classes=2), Tables("source.svmlight", "target.svmlight"))
"""
    assert peak_megabytes(SETUP, work) < 700


def test_a_wide_table_takes_memory_for_its_cells_alone():
    x = np.random.default_rng(0).normal(size=(60, 20_000)).round(2)
    pd.DataFrame(x).add_prefix("gene").assign(label=np.arange(60) % 2).to_csv("wide.csv", index=False)
    assert peak_megabytes(SETUP, 'Tables("wide.csv", "wide.csv").train_dataloader()') < 250
