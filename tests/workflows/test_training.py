import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
import yaml

import lightning_da.methods
from benchmarks.fine_tuning import fine_tune
from lightning_da import DANN, configs, load
from lightning_da.cli import main
from lightning_da.networks import backbones
from lightning_da.workflows.environment import best_precision
from tests.toys import assert_same_state, write_classes

LAST = "lightning_logs/version_0/checkpoints/last.ckpt"
FOLDERS = ["--data", "ImageFolders", "--data.source", "source", "--data.target", "target", "--data.batch_size", "4"]
SHIPPED = [name for name in configs.shipped() if not name.startswith("compare/") and not name.endswith("/base")]


@pytest.fixture
def folders():
    write_classes("source", count=6), write_classes("target")
    return FOLDERS


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_config_trains(name, benchmark_root, monkeypatch):
    # A tiny network stands in for each download.
    monkeypatch.setattr(backbones, "_pretrained_network", lambda *_: timm.create_model("test_resnet", num_classes=0))
    short = [
        "--trainer.max_steps=3",
        "--data.batch_size=4",
        "--trainer.logger=false",
        "--trainer.enable_progress_bar=false",
    ]
    config = configs.read(configs.find(name))
    short += ["--model.image_size=32"] * ("." in config["model"]["init_args"]["backbone"])
    short += ["--model.discriminator=fc8"] * (name == "paper/mada")  # The paper's would be 41 million weights.
    main(["fit", "--config", name, f"--data.root={benchmark_root}", *short])
    checkpoint = torch.load("checkpoints/last.ckpt")
    assert (checkpoint["global_step"], checkpoint["lightning_da"]["method"]) == (
        min(config["trainer"]["max_steps"], 3),
        config["model"]["class_path"],
    )


def test_every_method_has_a_config():
    named = {configs.read(configs.find(name))["model"]["class_path"] for name in SHIPPED}
    assert named == set(lightning_da.methods.__all__)


def test_fit_then_use_the_checkpoint_alone(folders, capsys):
    main(["fit", "--model", "MCD", "--model.backbone", "mlp", "--model.head=", *folders, "--trainer.max_steps", "30"])
    assert "test/target_accuracy" in capsys.readouterr().out
    saved = yaml.safe_load(Path("lightning_logs/version_0/config.yaml").read_text())
    assert saved["trainer"]["precision"] == best_precision()
    main(["validate", *folders, "--ckpt_path", LAST])
    assert "val/target_oracle_accuracy" in capsys.readouterr().out
    main(["test", "--model", "MCD", *folders, "--ckpt_path", LAST])
    assert "test/target_class_mean_accuracy" in capsys.readouterr().out
    main(["predict", "--data", "ImageFolders", "--data.target", "target", "--ckpt_path", LAST, "--out", "out.csv"])
    predictions = pd.read_csv("out.csv")
    assert predictions.label.tolist() == predictions.id.str.split("/").str[0].tolist() == ["bike"] * 3 + ["mug"] * 3


def test_resuming_repeats_the_uninterrupted_run_and_takes_new_arguments(folders):
    saver = "{class_path: ModelCheckpoint, init_args: {filename: '{step}', every_n_train_steps: 3, save_top_k: -1}}"
    main(
        [
            "fit",
            "--model=IWAN",
            "--model.backbone=lenet",
            *folders,
            "--trainer.max_steps=8",
            f"--trainer.callbacks={saver}",
        ]
    )
    early = "--ckpt_path=lightning_logs/version_0/checkpoints/step=3.ckpt"
    main(["fit", "--config=lightning_logs/version_0/config.yaml", early])
    assert_same_state(load(LAST.replace("_0", "_1")), load(LAST))
    main(["fit", "--config=lightning_logs/version_0/config.yaml", early, "--model.lr=0"])
    assert_same_state(load(LAST.replace("_0", "_2")).head, load(early.split("=", 1)[1]).head)


def test_the_data_chooses_the_backbone_and_the_run_has_a_length(monkeypatch):
    monkeypatch.setattr("lightning_da.workflows.training.DEFAULT_STEPS", 4)
    Path("lab.csv").write_text("a,fault\n1,x\n2,y\n3,z\n")
    main(
        ["fit", "--model=DANN", "--data=Tables", "--data.source=lab.csv", "--data.target=lab.csv", "--data.label=fault"]
    )
    assert torch.load(LAST)["global_step"] == 4
    assert (load(LAST).hparams.backbone, load(LAST).class_names) == ("mlp", ["x", "y", "z"])


def test_a_backbone_and_an_optimizer_by_class_path(folders):
    backbone = "{class_path: torch.nn.Flatten}"
    optimizer = "{class_path: torch.optim.RMSprop, init_args: {lr: 0.001}}"
    model = [
        "--model=DANN",
        f"--model.backbone={backbone}",
        "--model.num_features=48",
        f"--model.optimizer={optimizer}",
    ]
    main(["fit", *model, *folders, "--data.image_size=4", "--trainer.max_steps=2"])
    assert "square_avg" in torch.load(LAST)["optimizer_states"][0]["state"][0]
    main(["test", "--config=lightning_logs/version_0/config.yaml", "--ckpt_path", LAST])
    assert type(load(LAST, torch.nn.Flatten())) is DANN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "--model", "DAN_", *FOLDERS], "Choose from .*DANN"),
        (["fit", "--model", "DANN", "--data", "Office"], "Choose from .*Office31"),
        (["fit", *FOLDERS], "Choose a method"),
        (["fit", "--model", "DANN"], "data"),
        (["fit", "--model", "DANN", "--model.rate", "1", *FOLDERS], "DANN: Option 'rate' is not accepted. See"),
        (["fit", "--model", "DANN", "--data.source", "a", *FOLDERS], "Put --data NAME before"),
        (["fit", "--model", "DANN", "--model.lr", "fast", *FOLDERS], "float"),
        (["fit", "--model", "MCD", "--model.num_classifiers", "1", *FOLDERS], "two or more"),
        (["fit", "--model", "DANN", *FOLDERS, "--data.source", "nowhere"], "no folder or list file at nowhere"),
        (["fit", "--model", "DANN", *FOLDERS, "--data.batch_size", "1"], "at least 2"),
        (["fit", "--model=DANN", "--model.backbone=mlp", *FOLDERS, "--trainer.gradient_clip_val=1"], "max_grad_norm"),
        (["fit", "--model=DANN", "--model.backbone=mlp", *FOLDERS, "--trainer.strategy=fsdp"], "(?i)fsdp"),
        (["fit", "--model=DANN", "--model.backbone=mlp", *FOLDERS, "--trainer.strategy=deepspeed"], "(?i)deepspeed"),
        (["fit", "--model=DANN", "--model.backbone=mlp", "--model.lr=1e9", *FOLDERS], "loss/.* became"),
        (["fit", "--config", "usps/dsann"], "Did you mean usps/dsan"),
        (["test", *FOLDERS], "--ckpt_path"),
        (["test", *FOLDERS, "--ckpt_path", "gone.ckpt"], "no checkpoint at gone.ckpt"),
    ],
)
def test_a_mistake_is_one_line(folders, arguments, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}" if "(?i)" not in message else message) as stop:
        main(arguments)
    assert "\n" not in str(stop.value)


def test_help_does_not_import_torch():
    script = "import sys, lightning_da.cli; lightning_da.cli.main(['configs']); assert 'torch' not in sys.modules"
    assert (
        "usps/mcd" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"lightning-da {lightning_da.__version__}\n"


def test_two_devices_need_no_other_flag(folders):
    command = [sys.executable, "-m", "lightning_da", "fit", "--model=MCD", "--model.backbone=mcd_usps", *folders]
    options = ["--trainer.accelerator=cpu", "--trainer.devices=2", "--trainer.max_steps=3"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert "Starting with 2 processes" in done.stderr
    assert torch.load(LAST)["global_step"] == 3


@pytest.mark.parametrize(
    ("capabilities", "is_allowed", "precision"),
    [({"avx512_bf16": 1}, True, "bf16-mixed"), ({"avx512_bf16": 1}, False, "32-true"), ({"avx2": 1}, True, "32-true")],
)
def test_bf16_only_where_the_processor_has_it(monkeypatch, capabilities, is_allowed, precision):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: is_allowed, raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert best_precision("cpu") == precision


def test_fine_tuning_in_pieces_ends_as_one_run_does(benchmark_root):
    options = [
        f"--data.root={benchmark_root}",
        "--model.backbone=lenet",
        "--model.discriminator=fc8",
        "--trainer.max_steps=3",
    ]
    whole = fine_tune("dann", ("amazon", "webcam"), Path("whole"), 600, options)
    assert [fine_tune("dann", ("amazon", "webcam"), Path("pieces"), 0, options) for _ in range(3)] == [
        None,
        None,
        whole,
    ]
