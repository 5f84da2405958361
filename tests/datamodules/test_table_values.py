"""No few cells, and no column that cannot carry over, may decide the predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.datasets import dump_svmlight_file

from lightning_da import DANN, DSAN, MCC, AdaBN, SourceOnly, adapt, export, load
from lightning_da.datamodules import Tables
from lightning_da.errors import UsageError
from tests.sites import adapted, agreement, findings, fitted, predicted, saved, site, sites
from tests.toys import trainer


def arrays(frame):
    return frame.drop(columns="label").to_numpy(copy=True), frame.label.to_numpy()


@pytest.mark.parametrize("value", [9999, -999, 4321.5, 1e39])
@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
def test_a_wild_cell_is_named_and_moves_no_other_prediction(value, side):
    tables = sites()
    clean = adapted(*tables)
    tables[side].loc[5, "b"] = value
    result = adapted(*tables)
    assert agreement(result.label.drop(5), clean.label.drop(5)) >= 0.99
    assert result.confidence.between(0, 1).all()
    assert [(cell.row, cell.column, cell.value) for cell in findings(result).check.wild_cells] == [(5, "b", value)]


@pytest.mark.parametrize("method", [DANN, DSAN, MCC])
@pytest.mark.parametrize(
    "rows",
    [
        np.random.default_rng(0).choice([-1, 1], (11, 4)) * np.geomspace(1e3, 1e7, 11)[:, None],
        np.ones((11, 4)) * np.geomspace(12, 2e4, 11)[:, None],
    ],
    ids=["far", "running away"],
)
def test_wild_rows_do_not_reach_batch_norm(method, rows):
    source, target = sites()
    target.iloc[:11, :4] = rows
    assert agreement(fitted(source, target, method).label[11:], target.label[11:]) > 0.95


def test_a_frequent_code_is_missing_also_to_the_saved_and_the_exported_model():
    source, target = sites()
    source.loc[::7, "a"] = np.nan
    target.loc[::3, "a"] = np.nan
    with_gaps = adapted(source, target)
    with_codes = adapted(source.fillna(-999), target.fillna(-999))
    pd.testing.assert_frame_equal(with_codes, with_gaps)
    export(with_codes.attrs["model"], "model.pt2")
    logits = torch.export.load("model.pt2").module()(torch.tensor(arrays(target.fillna(-999))[0]).float())
    assert np.array(["leak", "ok", "worn"])[logits.argmax(1)].tolist() == with_gaps.label.tolist()


def test_a_later_table_cannot_spoil_a_model_that_adapts_to_it():
    source, target = sites()
    runner = trainer(max_steps=40)
    runner.fit(SourceOnly(backbone="mlp", num_classes=3), Tables(source))
    runner.save_checkpoint("source.ckpt")
    target.iloc[:3, :4] = 1e5
    model = AdaBN(checkpoint="source.ckpt")
    trainer(max_steps=10).fit(model, Tables(target=target))
    assert agreement(predicted(model, Tables(target=target)).label[3:], target.label[3:]) > 0.95


@pytest.mark.parametrize("form", ["array", "signals", "sparse"])
def test_wild_cells_in_arrays_leave_the_users_array_alone(form):
    (x, y), (x_target, y_target) = map(arrays, sites())
    x_target[3, 1] = 1e7
    shaped = {
        "array": lambda x: x,
        "signals": lambda x: x[:, :, None].repeat(3, axis=2),
        "sparse": lambda x: scipy.sparse.csr_array(np.where(x > 2, x, 0)),
    }[form]
    given = shaped(x_target)
    result = adapted((shaped(x), y), given)
    assert agreement(result.label, y_target) > 0.9
    assert {cell.row for cell in findings(result).check.wild_cells} == {3}
    assert given.max() == 1e7


@pytest.mark.parametrize("kind", ["long tail", "mostly zero", "rare fault", "spikes"])
def test_large_values_that_mean_something_are_kept(kind):
    random = np.random.default_rng(0)
    y = (np.arange(1000) % 40 == 0).astype(int)
    x = random.normal(size=(1000, 2))
    if kind == "long tail":
        x[:, 0] = np.exp(np.linspace(0, 2, 1000) ** 3)
    elif kind == "mostly zero":
        x[:, 0] = np.where(np.arange(1000) % 33 == 1, random.uniform(100, 9000, 1000), 0)
    elif kind == "rare fault":
        x[:, 0] += 80 * y
    else:
        x = random.normal(size=(1000, 1, 50))
        x[np.arange(1000), 0, random.integers(50, size=1000)] += 80 * y
    data = Tables((x, y), x)
    data.train_dataloader()
    assert not data.check.wild_cells


EXTRA_COLUMNS = {
    "site": lambda rows, later: np.full(rows, 1001 + 1039 * later),
    "nr": lambda rows, later: 1 + np.arange(rows) + 240 * later,
    "index": lambda rows, later: np.arange(rows),
    "PatientID": lambda rows, later: 5000 + 17 * np.arange(rows) ** 2 + later,
    "timestamp": lambda rows, later: 1.7e9 + 60.0 * np.arange(rows) + 2.6e6 * later,
    "elapsed": lambda rows, later: np.random.default_rng(later).exponential(1, rows).cumsum() + 400 * later,
    "batch": lambda rows, later: np.arange(rows) // 80 + 7 * later,
    "day": lambda rows, later: pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 40 + 9 * later, "D"),
    "operator": lambda rows, later: [f"person {row // 80 + 3 * later}" for row in range(rows)],
    "lost": lambda rows, later: np.full(rows, np.nan) if later else np.arange(rows) // 80 + 0.5,
}


@pytest.mark.parametrize("name", EXTRA_COLUMNS)
def test_a_column_that_cannot_carry_over_is_left_out_and_named(name, caplog):
    source, target = sites()
    clean = adapted(source, target)
    source[name] = EXTRA_COLUMNS[name](len(source), 0)
    target[name] = EXTRA_COLUMNS[name](len(target), 1)
    with caplog.at_level("INFO"):
        result = adapted(saved(source, "source.csv"), saved(target, "target.csv"))
    assert result.label.equals(clean.label)
    assert list(findings(result).check.left_out) == [name]
    assert f"{name} (" in caplog.text


def test_a_column_that_is_mostly_zero_in_the_source_is_no_clock():
    source, target = sites()
    source["leak"] = 0.5 * (np.arange(len(source)) % 40 == 7)
    target["leak"] = np.linspace(0.2, 1.1, len(target))
    data = Tables(source, target)
    data.train_dataloader()
    assert not data.check.left_out


def test_a_column_of_an_array_is_left_out_too_and_one_can_be_kept_or_ignored():
    source, target = sites()
    for later, table in enumerate((source, target)):
        table.insert(0, "nr", EXTRA_COLUMNS["nr"](len(table), later))
    result = adapted(arrays(source), arrays(target)[0], ignore=["4"])
    assert agreement(result.label, target.label) > 0.95
    assert findings(result).check.left_out == {"0": "a counter", "4": "ignored"}
    assert "nr" in findings(adapted(source, target, keep=["nr"])).model.data_info.columns


@pytest.mark.parametrize("columns", ["a", "abcd"])
def test_a_measurement_far_outside_the_sources_range_is_named_and_still_used(columns):
    source, target = sites()
    source = source.sample(frac=1, random_state=0)
    target[list(columns)] += 50
    with pytest.warns(UserWarning, match=f"outside the range .* columns {', '.join(columns)}"):
        result = adapted(source, target)
    check = findings(result).check
    assert check.outside == list(columns)
    assert check.moved["a"] == pytest.approx((target.a.mean() - source.a.mean()) / source.a.std(ddof=0))
    assert agreement(result.label, target.label) > 0.9


def test_a_table_with_nothing_that_carries_over_is_refused():
    source = site(60)[["label"]].assign(batch=1, nr=range(60))
    with pytest.raises(UsageError, match="batch is constant in the source, nr is a counter"):
        adapted(source, source)


def test_the_report_shows_the_findings_as_text():
    source, target = sites()
    target.loc[5, "b"] = -999
    adapt(source.assign(**{"<b>site": 1}), target.assign(**{"<b>site": 2}), "run")
    page = Path("run/report.html").read_text("utf-8")
    assert "&lt;b&gt;site" in page and "constant in the source" in page and "<td>-999</td>" in page


@pytest.mark.parametrize(("offset", "unit"), [(1e10, 1), (0, 1e-50), (0, 1e45)])
def test_numbers_are_centred_before_they_become_float32(offset, unit):
    labels = np.arange(200) % 2
    table = pd.DataFrame({"hz": offset + unit * (100 * labels + np.arange(200) % 7), "label": labels})
    result = adapted(table, table)
    assert agreement(result.label, labels.astype(str)) == 1
    assert agreement(fitted(table, table).label, labels.astype(str)) == 1
    assert agreement(load(result.attrs["model"])(torch.tensor(table[["hz"]].to_numpy())).argmax(1), labels) == 1


@pytest.mark.parametrize("zero_based", [True, False])
def test_a_dense_svmlight_file_gives_what_an_array_gives(zero_based):
    pairs = []
    for name, table in zip(("source", "target"), sites(), strict=True):
        x = arrays(table)[0] * [1e-3, 1, 1, 1e4]
        pairs.append((x, table.label.map({"ok": 0, "worn": 1, "leak": 2}).to_numpy()))
        dump_svmlight_file(*pairs[-1], f"{name}.svmlight", zero_based=zero_based)
    assert agreement(adapted("source.svmlight", "target.svmlight").label, adapted(*pairs).label) >= 0.99
