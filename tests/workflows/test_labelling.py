import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from lightning_da import adapt
from lightning_da.cli import main
from lightning_da.errors import UsageError
from tests.sites import adapted, agreement, findings, read_predictions, saved, sites
from tests.workflows.test_adapt import Page

SWAPPED = {"ok": "worn", "worn": "ok", "leak": "leak"}


def test_the_reports_command_feeds_the_labels_back():
    source, target = sites()
    truth = target.pop("label").map(SWAPPED).set_axis([f"00{n}" for n in range(150)])
    main(["adapt", saved(source, "lab.csv"), saved(target.assign(id=truth.index), "field 1.csv"), "--out=run"])
    asked = read_predictions("run/to_label.csv")
    assert list(asked) == ["id", "label"]
    assert not asked.label.any()

    asked.loc[:19, "label"] = truth[asked.id[:20]].to_numpy()
    saved(asked, "run/labels.csv")
    command = next(line for line in Page("run/report.html").text.splitlines() if line.startswith("lightning-da"))
    main(shlex.split(command)[1:])
    assert agreement(read_predictions("run/predictions.csv").label, truth) < 0.4
    assert agreement(read_predictions("run_next/predictions.csv").label, truth) > 0.85
    assert not set(read_predictions("run_next/to_label.csv").id) & set(asked.id[:20])
    figures = json.loads(Path("run_next/report.json").read_text())
    assert figures["labels_given"] == 20
    assert figures["classes"]["leak"]["source"] == 80


def test_labels_as_a_spreadsheet_saves_them_give_the_same_model():
    source, target = sites()
    given = target.label[:12].map(SWAPPED)
    Path("labels.csv").write_text(
        "My labels\n\nID;Label\n" + "".join(f"{n}; {x.upper()}\n;\n" for n, x in given.items())
    )
    pd.testing.assert_frame_equal(adapted(source, target, labels="labels.csv"), adapted(source, target, labels=given))


def test_the_targets_own_labels_change_neither_the_questions_nor_the_range():
    source, target = sites()
    runs = [adapted(source, frame, labels={3: "ok"}) for frame in (target, target.drop(columns="label"))]
    pd.testing.assert_frame_equal(*runs)
    assert findings(runs[0]).to_label == findings(runs[1]).to_label
    assert findings(runs[0]).accuracy_range == findings(runs[1]).accuracy_range


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({0: "broken"}, "no class of the source: 'broken'"),
        ({900: "ok"}, "ids that the target lacks: '900'"),
        ([{0: "ok"}, {0: "worn"}], "two different labels"),
        ({0: ""}, "all empty"),
        (pd.DataFrame({"row": [0], "kind": ["ok"]}), "needs id and label"),
    ],
)
def test_mistakes_in_the_labels(labels, message):
    with pytest.raises(UsageError, match=message):
        adapted(*sites(), labels=labels)


def test_a_filled_in_file_is_never_replaced():
    source, target = sites()
    adapt(source, target, "run")
    saved(read_predictions("run/to_label.csv")[:5].assign(label="ok"), "run/to_label.csv")
    shutil.copy("run/to_label.csv", "kept.csv")
    for labels in (None, "run/to_label.csv"):
        with pytest.raises(UsageError, match="another --out"):
            adapt(source, target, "run", labels=labels, overwrite=True)
    assert Path("run/to_label.csv").read_bytes() == Path("kept.csv").read_bytes()


def test_a_collapsed_class_lowers_the_trust():
    source, target = sites()
    assert findings(adapted(source, source.sample(frac=1, random_state=0))).trust == "high"
    found = findings(adapted(source, target[target.label != "leak"]))
    assert found.absent == ["leak"]
    assert found.trust != "high"
