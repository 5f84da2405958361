"""How a plan's search becomes rows, and how those are ranked. Nothing here trains."""

import math
from pathlib import Path

import pytest
import yaml

from lightning_da.errors import UsageError
from lightning_da.workflows.plan import Plan
from lightning_da.workflows.ranking import leader, rank
from lightning_da.workflows.ranking_report import ranking_report

RATES = {"model.lr": {"log_uniform": ["1e-4", 1]}}


def read_plan(**changes):
    plan = {"methods": ["DSAN"], "tasks": {"t": {"source": "a.csv", "target": "b.csv"}}, "seeds": [0]}
    Path("plan.yaml").write_text(yaml.safe_dump(plan | changes, sort_keys=False))
    return Plan.read(Path("plan.yaml"))


def drawn(option, **changes):
    return [options[option] for options in list(read_plan(**changes).methods.values())[1:]]


def test_a_grid_crosses_the_plans_options_with_each_methods_own():
    methods = {"DSAN": {"search": {"model.lmmd_weight": [1, 2]}}, "Mine": {"model": "DANN", "model.lr": 5}}
    plan = read_plan(methods=methods, search={"model.lr": [0.1, 0.2]})
    assert list(plan.methods) == [
        "SourceOnly",
        *(f"DSAN lr={lr} lmmd_weight={weight}" for lr in (0.1, 0.2) for weight in (1, 2)),
        "Mine lr=0.1",
        "Mine lr=0.2",
    ]
    by_hand = read_plan(methods={"x": {"model": "DANN", "model.lr": 0.2}})
    assert plan.runs()[-1].key == by_hand.runs()[-1].key
    assert not any("lr" in argument for argument in plan.runs()[0].arguments)


def test_random_draws_are_seeded_and_stay_when_the_search_grows():
    rates = drawn("model.lr", search=RATES, trials=200)
    assert len(set(rates)) == 200
    assert all(1e-4 <= rate <= 1 for rate in rates)
    assert 80 < sum(rate < 0.01 for rate in rates) < 120
    assert drawn("model.lr", search={"model.momentum": {"uniform": [0, 1]}} | RATES, trials=5) == rates[:5]
    assert drawn("model.lr", search=RATES, trials=5, search_seed=1) != rates[:5]


@pytest.mark.parametrize("values", [{"integers": [2, 4]}, [2, 3, 4]])
def test_more_trials_than_settings_try_each_once(values):
    assert sorted(drawn("data.batch_size", search={"data.batch_size": values}, trials=10)) == [2, 3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search": {f"model.x{n}": list(range(10)) for n in range(12)}}, "1,000,000,000,000 settings"),
        ({"search": RATES}, "Add `trials"),
        ({"search": RATES, "trials": 10**9}, "from 1 to 1000"),
        ({"search": {"model.lr": 0.1}}, "Give a list"),
        ({"search": {"model.lr": []}}, "Give a list"),
        ({"search": {"model.lr": {"log_uniform": [0, 1]}}, "trials": 2}, "above 0"),
        ({"search": {"model.lr": {"uniform": [1, 0]}}, "trials": 2}, "lower one first"),
        ({"search": {"model.lr": {"uniform": [1]}}, "trials": 2}, "two numbers"),
        ({"search": {"model.lr": {"integers": [1, 2.5]}}, "trials": 2}, "whole numbers"),
        ({"search": {"lr": [1]}}, "in full"),
        ({"search": ["model.lr"]}, "map names"),
        ({"search": {"data.target": ["c.csv"]}}, "cannot be searched"),
        ({"search": {"data.source": ["c.csv"]}}, "set by a task"),
        ({"options": {"search": RATES}}, "top of the plan"),
        ({"trials": 3}, "no search"),
        ({"search": {"model.lr": [1]}, "search_seed": 1}, "Add trials"),
    ],
)
def test_a_wrong_search_is_explained(changes, message):
    with pytest.raises(UsageError, match=message):
        read_plan(**changes)


def records_of(plan, **by_method):
    """Every run is sound and scores 0.5, except as given for each of a method's seeds."""
    records = {}
    for run in plan.runs():
        changes = by_method.get(run.method, [{}] * len(plan.seeds))[run.seed]
        last = {"class_ami": 0.5, "source_accuracy": 0.9, "predicted_classes": 9.0, "test_accuracy": 0.5} | changes
        history = {name: [0.99, value] for name, value in last.items() if value is not None}
        records[run.key] = changes if "error" in changes else {"history": history}
    return records


def test_the_mean_score_decides_whatever_the_targets_labels_say():
    plan = read_plan(methods=["DSAN", "DANN"], seeds=[0, 1])
    lucky = [{"class_ami": 0.9, "test_accuracy": 1.0}, {"class_ami": 0.3, "test_accuracy": 1.0}]
    records = records_of(plan, DSAN=lucky, DANN=[{"class_ami": 0.7, "test_accuracy": 0.1}] * 2)
    assert [row.method for row in rank(plan, records, "t")] == ["DANN", "DSAN", "SourceOnly"]
    assert "Winner: DANN, with class_ami 0.700. Source only has 0.500, at rank 3" in ranking_report(
        plan, records, "t", None
    )
    del records[plan.runs()[-1].key]
    assert leader(plan, rank(plan, records, "t")).method == "DSAN"
    assert "no winner yet" in ranking_report(plan, records, "t", None)


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        ({"class_ami": 1.0, "predicted_classes": 2.0}, "collapsed"),
        ({"class_ami": 0.0, "predicted_classes": None}, "collapsed"),
        ({"class_ami": 1.0, "source_accuracy": 0.5}, "fails on the source"),
        ({"class_ami": math.nan}, "diverged"),
        ({"error": "NonFiniteError: the loss"}, "diverged"),
        ({"error": "OutOfMemoryError: the batch"}, "failed"),
    ],
)
def test_one_broken_seed_rules_a_row_out(broken, fault):
    plan = read_plan(seeds=[0, 1])
    records = records_of(plan, DSAN=[{"class_ami": 1.1}, broken])
    assert [(row.method, row.fault) for row in rank(plan, records, "t")] == [("SourceOnly", ""), ("DSAN", fault)]
    assert "That is source only" in ranking_report(plan, records, "t", None)


def test_a_score_on_the_source_never_looks_at_the_target():
    plan = read_plan(select="source_accuracy")
    records = records_of(plan, DSAN=[{"source_accuracy": 1.0, "predicted_classes": 1.0}])
    assert leader(plan, rank(plan, records, "t")).method == "DSAN"


def test_without_the_score_the_report_says_how_to_get_one():
    plan = read_plan()
    records = records_of(plan, DSAN=[{"class_ami": None}], SourceOnly=[{"class_ami": None}])
    assert "no winner. class_ami needs validation loaders" in ranking_report(plan, records, "t", None)
