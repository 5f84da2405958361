"""What users do to any LightningModule: override its hooks, compile it, print its config, compare it."""

import json
from pathlib import Path

import pytest
import torch
import yaml
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from lightning_da import DANN, MCD, load
from lightning_da.cli import main
from lightning_da.core.hooks import KEPT_HOOKS
from lightning_da.datamodules import Tables
from tests.sites import sites
from tests.toys import assert_same_state, blob_data, blobs, plain_backbone, small, trainer


@pytest.mark.parametrize("calls_super", [False, True])
def test_hooks_work_with_or_without_super(calls_super):
    called = set()

    def overriding(name):
        def hook(self, *args, **kwargs):
            called.add(name)
            result = getattr(DANN, name)(self, *args, **kwargs) if calls_super else None
            return [] if name == "configure_callbacks" else result

        return hook

    own = type("Own", (DANN,), {name: overriding(name) for name in (*KEPT_HOOKS, "on_train_start")})
    results = []
    for method in (DANN, own):
        model = small(method, max_grad_norm=0.1)
        data = Tables(*sites(), steps_per_epoch=2)
        runner = trainer(max_steps=4)
        runner.fit(model, data)
        runner.save_checkpoint("model.ckpt")
        scores = dict(runner.callback_metrics) | runner.test(model, data, verbose=False)[0]
        loaded = load("model.ckpt")
        assert loaded.class_names == ["leak", "ok", "worn"]
        results.append(scores | loaded.state_dict())
    assert_same_state(*results)
    assert called >= set(KEPT_HOOKS)


@pytest.mark.parametrize("method", [DANN, MCD])
def test_a_compiled_model_compiles_once(method):
    def fit(steps, compiled):
        graphs = []

        def counting(graph, inputs):
            graphs.append(graph)
            return graph.forward

        torch.compiler.reset()
        torch.manual_seed(0)
        model = small(method, backbone=plain_backbone())
        runner = trainer(max_steps=steps, limit_val_batches=0)
        runner.fit(torch.compile(model, backend=counting) if compiled else model, blob_data())
        return model, len(graphs)

    model, graphs = fit(12, compiled=True)
    assert graphs == 1
    assert_same_state(model, fit(12, compiled=False)[0])


@pytest.mark.parametrize("method", ["DANN", "MCD", "ClosedForm"])
def test_the_printed_config_has_the_values_that_run(method, capsys):
    sites()[0].to_csv("lab.csv", index=False)
    arguments = ["fit", f"--model={method}", "--data=Tables", "--data.source=lab.csv", "--data.target=lab.csv"]
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--print_config"])
    text = capsys.readouterr().out
    config = yaml.safe_load(text)
    assert (config["trainer"]["max_steps"], config["model"]["init_args"]["backbone"]) == (2000, "mlp")
    assert config["trainer"]["precision"] in ("32-true", "bf16-mixed")
    assert config["model"]["init_args"]["lr"] == (None if method == "ClosedForm" else 0.01)

    Path("printed.yaml").write_text(text)
    for folder, given in {"given": arguments, "printed": ["fit", "--config=printed.yaml"]}.items():
        main([*given, "--trainer.max_steps=3", f"--trainer.default_root_dir={folder}"])
    assert_same_state(*(load(next(Path(folder).rglob("last.ckpt"))) for folder in ("given", "printed")))


def test_a_methods_help_has_its_objective(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--model.help", "DANN"])
    text = capsys.readouterr().out
    assert "L = L_source + w · L_domain" in text
    assert "torch.nn" not in text
    assert len(text.splitlines()) < 250


class OwnData(LightningDataModule):
    num_classes = 3

    def __init__(self, shift: float = 0.0, validates: bool = True):
        super().__init__()
        self.shift = shift
        self.validates = validates

    def setup(self, stage):
        if stage == "test":
            self.test_set = blobs(30, self.shift, seed=2)

    def train_dataloader(self):
        return {"source": DataLoader(blobs(60), 12), "target": DataLoader(blobs(60, self.shift, seed=1), 12)}

    def val_dataloader(self):
        source = DataLoader(blobs(30, seed=3), 12)
        return {"source": source, "target": DataLoader(blobs(30, self.shift, seed=1), 12)} if self.validates else source

    def test_dataloader(self):
        return DataLoader(self.test_set, 12)


@pytest.mark.parametrize("validates", [True, False])
def test_compare_with_an_own_datamodule(validates):
    options = {"data": f"{__name__}.OwnData", "data.validates": validates, "model.backbone": "mlp"}
    plan = {"methods": ["DAN"], "tasks": {"near": {"shift": 0.2}}, "options": options | {"trainer.max_steps": 20}}
    Path("plan.yaml").write_text(yaml.safe_dump(plan | {"seeds": [0]}))
    main(["compare", "plan.yaml", "--out", "runs"])
    histories = [json.loads(line)["history"] for line in Path("runs/runs.jsonl").read_text().splitlines()]
    assert [(history["test_accuracy"][-1], "class_ami" in history) for history in histories] == [(1, validates)] * 2
