"""A config may hold only what differs from its `base`."""

from pathlib import Path

import pytest
import yaml

from lightning_da import configs
from lightning_da.cli import main
from lightning_da.workflows.plan import Plan

WHOLE_DANN = """
model:
  class_path: DANN
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.0015
    schedule: cosine
    momentum: 0.5
    discriminator: fc256 relu fc256 relu
data:
  class_path: Digits
  init_args: {root: data, source: mnist, target: usps, batch_size: 64, steps_per_epoch: 600}
trainer: {max_steps: 1800}
"""


def key(config):
    Path("plan.yaml").write_text(f"methods: {{DANN: {config}}}\ntasks: {{usps: {{target: usps}}}}")
    return Plan.read(Path("plan.yaml")).runs()[-1].key


def test_a_run_has_the_key_of_its_config_written_out():
    Path("whole.yaml").write_text(WHOLE_DANN)
    assert key("usps/dann") == key("whole.yaml")


def test_a_run_has_another_key_once_its_base_changes():
    Path("whole.yaml").write_text(WHOLE_DANN)
    Path("own.yaml").write_text("base: whole.yaml")
    before = key("own.yaml")
    Path("whole.yaml").write_text(WHOLE_DANN.replace("1800", "900"))
    assert key("own.yaml") != before


def test_bases_are_found_beside_the_file_and_may_have_bases(benchmark_root, capsys):
    Path("mine").mkdir()
    Path("mine/short.yaml").write_text("base: usps/dann\ntrainer: {max_steps: 7}")
    Path("mine/slow.yaml").write_text("base: short.yaml\nmodel: {init_args: {lr: 1e-5}}")
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--config", "mine/slow.yaml", f"--data.root={benchmark_root}", "--print_config"])
    printed = yaml.safe_load(capsys.readouterr().out)
    model = printed["model"]["init_args"]
    assert (float(model["lr"]), model["backbone"], printed["trainer"]["max_steps"]) == (1e-5, "lenet", 7)
    assert configs.read(configs.find("usps/dann")) == yaml.safe_load(WHOLE_DANN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: own.yaml", "its own base"),
        ("base: usps/bass", "Did you mean usps/base"),
        ("base: [a, b]", "Give one file"),
        ("- a list", "not a config"),
        ("base: [", "not valid YAML"),
    ],
)
def test_a_wrong_config_is_explained(text, message):
    Path("own.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        main(["fit", "--config", "own.yaml"])
