import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from lightning_da import configs
from lightning_da.cli import main
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.results import Results, comparison_table, has_diverged
from tests.toys import blobs

RUNS = Path("runs/plan/runs.jsonl")


def write_plan(**changes):
    for name, shift in (("a", 0.0), ("b", 1.0)):
        x, y = blobs(60, shift).tensors
        np.savez(f"{name}.npz", x=x.numpy(), y=y.numpy())
    plan = {
        "options": {"data": "Tables", "data.steps_per_epoch": 4, "trainer.max_steps": 10},
        "methods": {"DANN": {"model": "DANN", "model.domain_weight": 0.5, "model.lr": 0.05}},
        "tasks": {"a→b": {"source": "a.npz", "target": "b.npz"}},
        "seeds": [0, 1],
    }
    Path("plan.yaml").write_text(yaml.safe_dump(plan | changes, sort_keys=False))


def records():
    return [json.loads(line) for line in RUNS.read_text().splitlines() if line.endswith("}")]


def test_runs_are_recorded_resumed_and_redone_when_their_settings_change(capsys):
    write_plan()
    main(["compare", "plan.yaml"])
    first = records()
    assert [(run["method"], run["seed"]) for run in first] == [
        ("SourceOnly", 0),
        ("DANN", 0),
        ("SourceOnly", 1),
        ("DANN", 1),
    ]
    assert first[0]["config"]["model"]["init_args"]["lr"] == 0.05
    assert first[1]["history"]["step"] == [4, 8, 10]
    assert {"torch", "lightning-da"} <= first[1]["versions"].keys()
    assert "| SourceOnly |" in capsys.readouterr().out

    RUNS.write_bytes(RUNS.read_bytes()[:-30])  # As if killed while writing.
    main(["compare", "plan.yaml"])
    assert [run["history"] for run in Results(RUNS.parent).read().values()] == [run["history"] for run in first]
    assert capsys.readouterr().out.count("seed ") == 1

    write_plan(seeds=[0], methods={"DANN": {"model": "DANN", "model.lr": 0.01}})
    main(["compare", "plan.yaml"])
    assert capsys.readouterr().out.count("seed ") == 2


def test_a_failed_run_spares_the_others_and_is_retried():
    tasks = {"missing": {"source": "a.npz", "target": "c.npz"}, "fine": {"source": "a.npz", "target": "b.npz"}}
    write_plan(methods=["SourceOnly"], tasks=tasks, seeds=[0])
    with pytest.raises(SystemExit, match="1 runs failed"):
        main(["compare", "plan.yaml"])
    assert "no file at c.npz" in records()[0]["error"]
    Path("c.npz").write_bytes(Path("b.npz").read_bytes())
    main(["compare", "plan.yaml"])
    assert [(run["task"], "error" in run) for run in records()] == [
        ("missing", True),
        ("fine", False),
        ("missing", False),
    ]


def test_the_table_keeps_the_three_rules_of_selection_apart():
    published = {"SourceOnly": {"x": 55.5, "mean": 61.0}}
    write_plan(methods=["SourceOnly", "DANN"], tasks={"x": {}, "y": {"seed": 3}}, select="bnm", published=published)
    plan, results = Plan.read(Path("plan.yaml")), Results(Path())
    for run in plan.runs()[:-1]:
        offset = 0.02 * run.seed + 0.1 * (run.task == "y")
        history = {"step": [1, 2, 3], "bnm": [9, 1, 5], "test_accuracy": [0.4 + offset, 0.7 + offset, 0.5 + offset]}
        results.add({"key": run.key, "seconds": 2, "history": history})
    header, _, baseline, dann = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in comparison_table(plan, results).splitlines()
    )
    assert header == ["Method", "x", "y", "Last", "Label-free (bnm)", "Oracle", "Published", "Seconds"]
    assert baseline == [
        "SourceOnly",
        "51.0 ± 1.4 [55.5]",
        "61.0 ± 1.4",
        "56.0 ± 1.4",
        "46.0 ± 1.4",
        "76.0 ± 1.4",
        "61.0",
        "2.0",
    ]
    assert dann[1:4] == ["51.0 ± 1.4", "60.0 (1 of 2)", "55.0 (1 of 2)"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seed": 1}, "may have seeds"), ({"tasks": ["a"]}, "map names"), ({"select": "target_accuracy"}, "Choose from")],
)
def test_a_wrong_plan_is_explained(changes, message):
    write_plan(**changes)
    with pytest.raises(SystemExit, match=message):
        main(["compare", "plan.yaml"])


@pytest.mark.parametrize("name", [name for name in configs.shipped() if name.startswith("compare/")])
def test_every_shipped_plan_has_its_results(name):
    plan = Plan.read(configs.find(name))
    stored = Results(Path(__file__).parents[2] / "benchmarks/results" / name.removeprefix("compare/")).current(plan)
    assert stored.keys() == {run.key for run in plan.runs()}
    assert all("history" in run or (plan.is_search and has_diverged(run)) for run in stored.values())


def test_leave_one_out_selects_without_the_target():
    methods = {"GroupDRO": {"model": "GroupDRO", "model.target_losses": {"entropy": 0.1}}}
    write_plan(
        methods=methods, tasks={}, leave_one_out=["a.npz", "b.npz", "c.npz"], seeds=[0], metric="class_mean_accuracy"
    )
    Path("c.npz").write_bytes(Path("b.npz").read_bytes())
    main(["compare", "plan.yaml"])
    assert Plan.read(Path("plan.yaml")).select == "source_accuracy"
    baseline = records()[2]
    assert (baseline["task"], baseline["config"]["data"]["init_args"]["source"]) == ("→b.npz", ["a.npz", "c.npz"])
    assert "target_losses" not in baseline["config"]["model"]["init_args"]


@pytest.mark.parametrize("daregram", ["DAREGRAM", "lightning_da.methods.DAREGRAM", "daregram.yaml"])
def test_a_method_for_regression_sets_the_task_of_every_row(daregram, capsys):
    Path("daregram.yaml").write_text("model: {class_path: DAREGRAM}")
    row = {"config" if daregram.endswith(".yaml") else "model": daregram}
    write_plan(methods={"DANN": "DANN", "Gram": row}, seeds=[0])
    main(["compare", "plan.yaml"])
    assert [run["method"] for run in records() if "test_rmse" in run["history"]] == ["SourceOnly", "DANN", "Gram"]
    text = capsys.readouterr().out
    assert "Target rmse" in text
    assert "–" not in text


def test_a_stated_task_overrides_a_methods_default():
    write_plan(methods=["DAREGRAM"], options={"data": "Tables", "data.task": "multiclass"})
    plan = Plan.read(Path("plan.yaml"))
    assert plan.metric == "accuracy"
    assert not any("regression" in argument for run in plan.runs() for argument in run.arguments)

    write_plan(methods={"DAREGRAM": None, "DANN": {"model": "DANN", "model.task": "multilabel"}})
    with pytest.raises(SystemExit, match="counting the default of DAREGRAM"):
        main(["compare", "plan.yaml"])
