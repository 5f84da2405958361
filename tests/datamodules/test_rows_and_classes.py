"""Every row comes out under its own id, and every class under its own name."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from lightning_da import ClosedForm, SourceOnly, load
from lightning_da.cli import main
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.errors import UsageError
from tests.sites import adapted, agreement, findings, predicted, saved, site, sites
from tests.toys import small, trainer, write_classes, write_image


def target_labels(data):
    names = [*data.class_names, "other", None]
    return [names[label] for batch in data.predict_dataloader() for label in batch.y.tolist()]


IDS = [f"{number:04d}" for number in range(151, 1, -1)]
WITH_IDS = {
    "id": lambda target: saved(target.assign(id=IDS)),
    "sample_id": lambda target: saved(target.assign(sample_id=IDS)),
    "R's write.csv": lambda target: saved(target.set_axis(IDS), index=True),
    "R's write.table": lambda target: saved(target.set_axis(IDS), index=True, index_label=False, sep=" "),
    "saved twice": lambda target: saved(target.set_axis(IDS).reset_index(names="Unnamed: 0"), index=True),
    "index": lambda target: target.set_axis(IDS),
    "parquet": lambda target: target.set_axis(IDS).to_parquet("t.parquet") or "t.parquet",
}


@pytest.mark.parametrize("form", WITH_IDS)
def test_predictions_have_the_users_own_ids(form):
    source, target = sites()
    result = adapted(source, WITH_IDS[form](target))
    assert result.id.tolist() == IDS
    assert agreement(result.label, target.label) > 0.95


def test_a_checkpoint_remembers_the_id_and_label_columns(capsys):
    source, target = (table.rename(columns={"label": "fault"}) for table in sites())
    model = adapted(source, target.assign(key=IDS), label="fault", id_column="key").attrs["model"]
    later = saved(target.assign(key=IDS[::-1]))
    assert predicted(load(model), Tables(target=later)).id.tolist() == IDS[::-1]
    main(["test", f"--ckpt_path={model}", "--data=Tables", f"--data.target={later}"])
    assert "test/target_accuracy" in capsys.readouterr().out


@pytest.mark.parametrize(("column", "message"), [("kye", "no id column 'kye'"), ("key", r"no id in rows 3 \(from 0\)")])
def test_a_bad_id_column_is_refused_before_any_work(column, message, monkeypatch):
    source, target = sites()
    monkeypatch.setattr(ClosedForm, "adapt", lambda *_: pytest.fail("The fit began."))
    with pytest.raises(UsageError, match=message):
        adapted(source, saved(target.assign(key=[*IDS[:3], None, *IDS[4:]])), id_column=column)


@pytest.mark.parametrize("missing", ["NA", ""])
@pytest.mark.parametrize("row", [0, 4])
def test_a_row_of_missing_values_is_predicted_too(missing, row):
    source, target = sites()
    unlabelled = target.drop(columns="label")
    unlabelled.iloc[row] = np.nan
    result = adapted(source, saved(unlabelled, na_rep=missing))
    assert agreement(result.label, target.label) > 0.95


@pytest.mark.parametrize("options", [{"delimiter": ","}, {}, {"header": "a b c d"}])
def test_numbers_without_a_header_lose_no_row_beside_an_array(options):
    source, target = sites()
    np.savez("source.npz", X=source.iloc[:, :4], y=source.label.to_numpy(str))
    np.savetxt("target.txt", target.iloc[:, :4], **options)
    assert agreement(adapted("source.npz", "target.txt").label, target.label) > 0.95


def test_a_header_of_numbers_is_still_a_header():
    source, target = (table.set_axis(["600", "602.5", "610", "640", "label"], axis=1) for table in sites())
    result = adapted(saved(source, "source.csv"), saved(target.iloc[:, 3::-1], "target.csv"))
    assert agreement(result.label, target.label) > 0.95


@pytest.mark.parametrize("closing", ['5"', "yard"])
def test_an_unclosed_quote_is_named_by_its_line(closing):
    places = ["yard"] * 3 + ['"big'] + ["yard"] * 5 + [closing] + ["yard"] * 5
    lines = [f"{row % 4},{place},{'xy'[row % 2]}" for row, place in enumerate(places)]
    Path("table.csv").write_text("\n".join(["a,site,label", *lines]))
    with pytest.raises(UsageError, match="quote in line 5"):
        Tables("table.csv").train_dataloader()


def test_text_with_line_breaks_is_no_unclosed_quote():
    source = site(30).assign(note="12 Main Street,\nSpringfield")
    assert len(Tables(saved(source), "table.csv").target_ids()) == 30


def as_table(labels):
    Path("source.csv").write_text("a,label\n" + "".join(f'{n % 5},"{label}"\n' for n, label in enumerate(labels)))
    return Tables, "source.csv"


def as_folders(labels):
    for number, label in enumerate(labels):
        write_image(f"source/{label}/{number}.png")
    return ImageFolders, "source"


def as_list(labels):
    lines = [f'{write_image(f"{number}.png")},"{label}"' for number, label in enumerate(labels)]
    Path("source.txt").write_text("\n".join(lines))
    return ImageFolders, "source.txt"


@pytest.mark.parametrize("written", [as_table, as_folders, as_list])
class TestEveryReader:
    def data(self, written, labels, **options):
        module, path = written(labels)
        return module(path, path, **options | ({"image_size": 4} if module is ImageFolders else {}))

    @pytest.mark.parametrize("names", [["1", "10", "1,000", "10,000"], ["1.0", "1.1", "1.10", "2.5"], ["A", "a"]])
    def test_names_come_back_as_written(self, written, names):
        assert sorted(target_labels(self.data(written, names * 2))) == sorted(names * 2)

    @pytest.mark.parametrize("names", [["CO", "Co"], ["Cat", "cat"], ["01", "1"]])
    def test_names_that_look_alike_are_the_users_to_merge_or_keep(self, written, names):
        labels = [*names, "Ni"] * 3
        with pytest.raises(UsageError, match="similar_names='merge' or 'keep'"):
            self.data(written, labels).train_dataloader()
        assert sorted(target_labels(self.data(written, labels, similar_names="keep"))) == sorted(labels)
        assert set(target_labels(self.data(written, labels, similar_names="merge"))) == {names[0], "Ni"}

    def test_a_rare_spelling_is_a_slip(self, written):
        assert set(target_labels(self.data(written, ["mug"] * 4 + ["Mug", "pen"]))) == {"mug", "pen"}

    @pytest.mark.parametrize("marker", ["NA", "?", "-1"])
    def test_a_marker_means_no_label(self, written, marker):
        data = self.data(written, ["mug", "pen", marker] * 3, val_fraction=0, batch_size=6)
        assert data.class_names == ["mug", "pen"]
        assert target_labels(data).count(None) == 3
        assert next(iter(data.train_dataloader())).y_source.bincount().tolist() == [3, 3]
        assert marker in self.data(written, ["mug", "pen", marker] * 3, unlabelled=[]).class_names

    def test_minus_one_beside_zero_and_one_is_the_users_to_decide(self, written):
        with pytest.raises(UsageError, match="unlabelled="):
            self.data(written, ["-1", "0", "1"] * 2).train_dataloader()
        assert self.data(written, ["-1", "0", "1"] * 2, unlabelled=[-1]).class_names == ["0", "1"]


def test_a_targets_numbers_match_padded_classes():
    source, target = sites(names=("01", "02", "10"))
    found = findings(adapted(saved(source, "source.csv"), saved(target.astype({"label": int}), "target.csv")))
    assert found.model.class_names == ["01", "02", "10"]
    assert found.scores[found.estimator.choice_]["accuracy"] > 0.95


def test_a_targets_marker_is_not_scored_and_its_other_symbol_is_another_class():
    source = site(9, names=("CO", "Ni"))
    target = site(4).assign(label=["CO", "Co", "NA", "-1"])
    assert target_labels(Tables(source, target)) == ["CO", "other", None, None]


def numbered_list(domain, numbers):
    write_classes(domain, numbers, count=2)
    lines = [f"{domain}/{name}/{name}_{n}.png {number}" for name, number in numbers.items() for n in range(2)]
    Path(f"{domain}.txt").write_text("\n".join(lines))
    return f"{domain}.txt"


def test_lists_that_number_their_class_folders_differently():
    art = numbered_list("art", {"bed": 0, "fan": 1, "pen": 2})
    product = numbered_list("product", {"bed": 2, "fan": 0, "pen": 1})
    expected = ["bed", "bed", "fan", "fan", "pen", "pen"]
    assert target_labels(ImageFolders(art, product, image_size=4)) == expected
    assert ImageFolders([product, art]).class_names == ["bed", "fan", "pen"]

    # A model that has learnt one list's numbers reads the other list, and plain folders, by them.
    model = small(SourceOnly)
    trainer(max_steps=1).fit(model, ImageFolders(art, image_size=4, batch_size=2))
    for target in (product, "product"):
        (outputs,) = trainer().predict(model, ImageFolders(target=target))
        assert (model.class_names, outputs.labels.tolist()) == (["0", "1", "2"], [0, 0, 1, 1, 2, 2])


class Wrapper(Dataset):
    def __init__(self, inner, relabel=int):
        self.inner = inner
        self.relabel = relabel

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, row):
        x, y = self.inner[row]
        return x, self.relabel(y)


def test_wrapped_and_joined_datasets_are_matched_by_name():
    source = ImageFolder(write_classes("source", ["bike", "mug", "pen"], count=1))
    first = ImageFolder(write_classes("first", ["mug", "pen"], count=1))
    second = ImageFolder(write_classes("second", ["pen"], count=1))
    target = Subset(Wrapper(ConcatDataset([first, second])), [2, 1, 0])
    assert target_labels(DomainDataModule(Wrapper(source), target)) == ["pen", "pen", "mug"]
    for sources in ([first, source], [source, first], ConcatDataset([second, source])):
        assert target_labels(DomainDataModule(sources, source)) == ["bike", "mug", "pen"]


def test_a_wrapper_that_renumbers_the_classes_keeps_its_numbers():
    dataset = Wrapper(ImageFolder(write_classes("source", ["bike", "mug", "pen"], count=1)), lambda y: int(y == 0))
    data = DomainDataModule(dataset, dataset)
    assert (data.num_classes, next(iter(data.predict_dataloader())).y.tolist()) == (2, [1, 0, 0])


def test_a_plain_dataset_is_held_out_class_by_class():
    samples = [(torch.zeros(2), label) for label in [0] * 180 + [1] * 10 + [2] * 10]
    held = torch.cat([batch.y for batch in DomainDataModule(samples).val_dataloader()["source"]])
    assert held.bincount().tolist() == [18, 1, 1]


def test_a_datasets_minus_one_is_no_label():
    labels = torch.tensor([-1, 0, 1, 2] * 5)
    for dataset in (TensorDataset(torch.zeros(20, 2), labels), [(torch.zeros(2), int(y)) for y in labels]):
        data = DomainDataModule(dataset, dataset, batch_size=15, val_fraction=0)
        assert data.target_is_labelled
        assert next(iter(data.train_dataloader())).y_source.bincount().tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("lines", "root"),
    [
        (["webcam/bike/1.png 0", "webcam/mug/1.png 1"], "amazon"),
        (["/data/office/webcam/bike/1.png 0", "/data/office/webcam/mug/1.png 1"], "amazon"),
        (["C:\\data\\cat\\1.png cat", "C:\\data\\dog\\1.png dog"], "amazon/bike"),
        (["/old/day1/bike/1.png 0", "/old/day2/bike/1.png 0", "/old/day1/mug/1.png 1"], "amazon"),
    ],
)
def test_a_list_is_not_given_other_files_of_the_same_name(lines, root):
    for file in ("amazon/bike", "amazon/mug", "webcam/bike", "webcam/mug"):
        write_image(f"{file}/1.png")
    Path("list.txt").write_text("\n".join(lines))
    with pytest.raises(UsageError, match="root="):
        ImageFolders("list.txt", root=root).train_dataloader()


def test_a_target_that_could_have_either_decimal_mark_has_the_sources():
    Path("source.csv").write_text("weight;temp;label\n1.100;20,5;a\n2.107;21,5;b\n3.114;22,5;a\n")
    Path("target.csv").write_text("weight;temp\n1.250;21\n2.500;22\n")
    model = load(adapted("source.csv", "target.csv").attrs["model"])
    data = Tables(target="target.csv")
    trainer().predict(model, data)
    assert next(iter(data.predict_dataloader())).x[:, 0].tolist() == [1250, 2500]
