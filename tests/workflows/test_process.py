"""How the commands behave when they are stopped, the disk is full, or the output has few characters."""

import io
import os
import resource
import signal
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import OnExceptionCheckpoint

from lightning_da import SourceOnly, load
from lightning_da.cli import main
from tests.sites import adapted, saved, site, sites

DATA = ["--data=Tables", "--data.source=source.csv", "--data.target=target.csv"]


@pytest.fixture
def model():
    return adapted(saved(sites()[0], "source.csv"), saved(site(3000), "target.csv")).attrs["model"]


@pytest.mark.parametrize("hook", ["adapt", "on_test_start", "setup"])
def test_sigterm_gives_a_status_that_says_so(hook, model, monkeypatch):
    original = getattr(SourceOnly, hook)

    def interrupted(*arguments, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments, **options)

    monkeypatch.setattr(SourceOnly, hook, interrupted)
    saver = [f"--trainer.callbacks+={OnExceptionCheckpoint.__name__}", "--trainer.callbacks.dirpath=."]
    # The test runner has to survive a version that leaves the signal to it.
    previous = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with pytest.raises(SystemExit) as stop:
            main(["fit", "--model=SourceOnly", *DATA, "--trainer.max_steps=5", *(saver if hook == "adapt" else [])])
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert stop.value.code == 143
    if hook == "adapt":
        assert load("on_exception.ckpt").class_names == ["leak", "ok", "worn"]


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", ["predict", "fit", "adapt", "pt2", "onnx"])
def test_a_full_disk_leaves_no_part_of_a_file(command, model, capsys):
    quiet = ["--trainer.max_steps=2", "--trainer.logger=false", "--trainer.enable_progress_bar=false"]
    arguments, size = {
        "predict": (["predict", f"--ckpt_path={model}", *DATA, "--out=out/predictions.csv", quiet[2]], 20_000),
        "fit": (["fit", "--model=DANN", *DATA, *quiet, "--trainer.default_root_dir=out"], 20_000),
        "adapt": (["adapt", "source.csv", "target.csv", "--out=out"], 20_000),
        "pt2": (["export", model, "--out=out/model.pt2"], 2000),
        "onnx": (["export", model, "--out=out/model.onnx"], 300),
    }[command]
    with files_of_at_most(size), pytest.raises(SystemExit, match=r"^error: Cannot write .*out.*: File too large$"):
        main(arguments)
    assert {path.name for path in Path("out").rglob("*") if path.is_file()} <= {"config.yaml"}


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_an_export_holds_no_local_path(suffix, model):
    main(["export", model, f"--out=model.{suffix}"])
    contents = Path(f"model.{suffix}").read_bytes()
    if suffix == "pt2":
        with zipfile.ZipFile("model.pt2") as archive:
            contents += b"".join(map(archive.read, archive.namelist()))
    for folder in (Path(__file__).parents[2], Path(sys.prefix), Path.cwd()):
        assert str(folder).encode() not in contents


def test_output_in_a_windows_code_page(model, monkeypatch):
    pipe = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe, "cp1252", write_through=True))
    main(["export", model, "--out=模型.pt2"])
    with pytest.raises(SystemExit) as stop:
        main(["fit", "--model.help", "DSAN"])
    assert stop.value.code == 0
    assert b"Wrote" in pipe.getvalue() and b"lmmd_weight" in pipe.getvalue()


def test_a_methods_help_shows_its_arguments_and_no_list_of_layers(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--model.help", "MCD"])
    text = capsys.readouterr().out
    assert "--model.backbone" in text and "--model.encoder_steps" in text
    assert "torch.nn.Linear" not in text
    assert len(text.splitlines()) < 250


def test_the_docs_say_that_a_config_is_code():
    page = (Path(__file__).parents[2] / "docs/safety.md").read_text("utf-8")
    assert "imports and calls" in page
