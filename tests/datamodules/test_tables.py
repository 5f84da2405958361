from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from torch.utils.data import DataLoader

from lightning_da import DANN, SourceOnly, load
from lightning_da.datamodules import Tables
from lightning_da.errors import UsageError
from lightning_da.networks import ImageSpec
from tests.toys import small, trainer

CLEAN = "temp,load,site,fault\n20.5,1200.25,north,None\n-3.25,7,south,leak\n,15.5,north,leak\n"
EXPECTED = [[20.5, 1200.25, 1, 0], [-3.25, 7, 0, 1], [np.nan, 15.5, 1, 0]]


def save(text, name="table.csv"):
    Path(name).write_bytes(text.encode())
    return name


def target_of(source, target, **options):
    (batch,) = Tables(source, target, val_fraction=0, **options).predict_dataloader()
    return batch.x.numpy(), batch.y.tolist()


VARIANTS = {
    "clean": CLEAN,
    "tabs, BOM and CRLF": "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "title and empty rows": "Pump log,,,\nExported,2024-05-01\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces and case": CLEAN.replace("temp,load", " Temp,LOAD ").replace(",", ", ").replace("south", "South "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "missing as text": CLEAN.replace("\n,", "\nN/A,"),
    "order and index": ",fault,site,load,temp\n0,None,north,1200.25,20.5\n1,leak,south,7,-3.25\n2,leak,north,15.5,\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant):
    clean, other = save(CLEAN), save(VARIANTS[variant], "other.CSV")
    x, y = target_of(clean, other, label="fault")
    np.testing.assert_array_equal(x, EXPECTED)
    assert y == [1, 0, 0]
    assert Tables(other, label="Fault").class_names == ["leak", "None"]


def test_a_grouped_number_far_down_a_file_with_decimal_commas():
    file = save("a;label\n" + "0,5;x\n1,5;y\n" * 150_000 + "1.000,5;x\n")
    (batch,) = Tables(file, file, eval_batch_size=10**6).predict_dataloader()
    assert batch.x[[0, 1, -1], 0].tolist() == [0.5, 1.5, 1000.5]


X, Y = np.array([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]), np.array([1, -1])


@pytest.mark.parametrize("kind", ["parquet", "npz", "mat", "svmlight", "npy", "frame", "arrays", "tensors"])
def test_formats(kind):
    frame = pd.DataFrame(X).rename(columns=str).assign(label=Y.astype(float))
    frame.to_parquet("t.parquet")
    np.savez("t.npz", X=X, y=Y)
    np.save("x.npy", X), np.save("y.npy", Y)
    scipy.io.savemat("t.mat", {"fts": X, "labels": Y[:, None]})
    save("+1 0:1 2:2\n-1 1:3\n", "t.svmlight")
    objects = {
        "npy": ("x.npy", "y.npy"),
        "frame": frame,
        "arrays": (X, Y),
        "tensors": (torch.tensor(X), torch.tensor(Y)),
    }
    given = objects.get(kind, f"t.{kind}")
    x, y = target_of(given, given)
    np.testing.assert_array_equal(x, X)
    assert (Tables(given).class_names, y) == (["-1", "1"], [1, 0])


def test_sparse_files_of_different_widths_line_up():
    source = save("1 0:1 2:2\n-1 1:3\n", "source.svmlight")
    assert Tables(source).describe(ImageSpec()).scale == [1, 1, 1]
    assert target_of(source, save("1 1:5\n", "narrow.svmlight"))[0].tolist() == [[0, 5, 0]]
    assert target_of(source, save("1 2:5 7:1\n", "wide.svmlight"))[0].tolist() == [[0, 0, 5]]


def test_scaling_comes_from_the_training_rows_alone():
    x = np.random.default_rng(0).normal(5, 3, (50, 2))
    x[:, 1] = 7
    data = Tables((x, np.arange(50) % 2), x + 3, val_fraction=0.4, batch_size=30, steps_per_epoch=1)
    ((training, _, _),), info = data.train_dataloader(), data.describe(ImageSpec())
    assert info.mean == pytest.approx([training[:, 0].mean().item(), 7])
    assert info.scale == pytest.approx([training[:, 0].std(correction=0).item(), 1])


def test_a_checkpoint_reads_new_tables_with_its_own_encoding():
    model, runner = small(DANN, num_classes=2), trainer(max_steps=3)
    runner.fit(model, Tables(save(CLEAN), "table.csv", label="fault", batch_size=2))
    runner.save_checkpoint("model.ckpt")
    new = pd.DataFrame({"note": ["a", "b"], "SITE": ["south", "west"], "load": [7, 1], "temp": [-3.25, None]})
    (outputs,) = trainer().predict(load("model.ckpt"), Tables(target=new))
    raw = torch.tensor([[-3.25, 7, 0, 1], [(20.5 - 3.25) / 2, 1, 0, 0]])
    torch.testing.assert_close(outputs.logits, model.eval()(raw))


def test_a_model_that_trained_on_unscaled_numbers_is_not_given_scaled_ones():
    model, x = small(SourceOnly, num_classes=2), torch.tensor(X)
    trainer(max_steps=1).fit(model, DataLoader([(x, torch.tensor([0, 1]), x)], batch_size=None))
    with pytest.raises(UsageError, match="trained on your own loader"):
        trainer().predict(model, Tables((X, Y), X))


def test_signals_train_with_the_default_heads():
    labels = np.arange(300) % 2
    signals = (
        40
        + np.sin(np.arange(1000) * (0.1 + 0.3 * labels[:, None, None]))
        + np.random.default_rng(0).normal(0, 0.3, (300, 1, 1000))
    )
    data, runner = Tables((signals, labels), (signals, labels), batch_size=16), trainer(max_steps=40)
    model = SourceOnly(backbone="cnn1d", num_classes=data.num_classes)
    runner.fit(model, data)
    assert model.data_info.mean == pytest.approx([40], abs=0.1)
    assert runner.test(model, data, verbose=False)[0]["test/target_accuracy"] > 0.95


def test_ids_and_free_text_are_left_out_aloud(caplog):
    frame = pd.DataFrame({"ID": range(30), "note": [f"note {n}" for n in range(30)], "a": 1.0, "label": [0, 1] * 15})
    frame.loc[::3, "a"] = 2.0
    with caplog.at_level("INFO"):
        assert list(Tables(frame).describe(ImageSpec()).columns) == ["a"]
    assert "ID (an id), note (text with too many" in caplog.text
    assert Tables(frame, frame, id_column="note", ignore=["id"]).target_ids()[:2] == ["note 0", "note 1"]


def test_a_partly_labelled_target_and_labels_as_people_type_them():
    source = save("a,label\n1,Mug\n2,mug \n3,mug\n4,2.0\n")
    assert Tables(source).class_names == ["2.0", "mug"]
    assert target_of(source, save("a,label\n1,\n2,MUG\n3,2\n", "target.csv"))[1] == [-1, 1, 0]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a,b\n1,2\n3,4\n", None, "no 'label' column.*columns are a, b"),
        ("a,label\n1,x\n2,y\n3o,y\n", None, "column a: '3o' in row 2"),
        ("a,label\n1 %,x\n2 %,y\n", None, "'1 %' in row 0"),
        ("a,label\n1,x\ninf,y\n", None, "infinite values in rows 1"),
        ('a,label\n"1,234",x\n"2,500",y\n', None, "decimals or thousands"),
        ("a,a,label\n1,2,x\n3,4,y\n", None, "several columns called a"),
        ("a,label\n1,x\n2,y\n3,y\n4,x,5\n1,x\n2,y\n", None, "Row 3 .* more cells"),
        ("a,label\n", None, "no rows"),
        ("a,label\n1,x\n2,x\n", None, "two classes"),
        ("a,class,label\n1,x,y\n2,y,x\n", None, "Say which"),
        ("a,b,label\n1,2,x\n3,4,y\n", "a,c\n1,2\n", "lacks the source's columns b. It has a, c"),
    ],
)
def test_bad_tables_name_the_cause(source, target, message):
    with pytest.raises(UsageError, match=message):
        Tables(save(source), save(target or source, "target.csv")).train_dataloader()


def test_bad_files_and_arrays_name_the_cause():
    Path("binary.csv").write_bytes(b"a,label\n1,\x81\x8d\x90")
    np.savez("objects.npz", X=np.array([{}, {}]), y=Y)
    for source, message in [
        ("binary.csv", "UTF-8"),
        ("objects.npz", "numbers and text only"),
        (save("x", "notes.docx"), "Save it as one of"),
        ((X, [1, 2, 3]), "one label per row"),
        ((X[:, :2], Y), r"shape \(3,\), but the source's are \(2,\)"),
    ]:
        with pytest.raises(UsageError, match=message):
            Tables(source, X).train_dataloader()
