import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import transformers

from lightning_da import export, load, predict
from lightning_da.datamodules import text_encoders
from lightning_da.errors import UsageError
from lightning_da.files.dates import date_format, usable_cycles
from tests.sites import adapted, agreement, findings, read_predictions, saved, site, sites

WORDS = ["good", "bad", *(f"word{letter}" for letter in "abcdefghij")]


@pytest.fixture
def encoder(tmp_path):
    folder = tmp_path / "encoder"
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return str(folder)


def notes(seed):
    """The class needs both the text and the number."""
    random = np.random.default_rng(seed)
    is_good, is_high = random.random((2, 300)) < 0.5
    texts = [" ".join([WORDS[1 - good], *random.choice(WORDS[2:], 4)]) for good in is_good]
    level = 6 * is_high + random.normal(size=300)
    return pd.DataFrame({"note": texts, "level": level, "label": np.where(is_good & is_high, "yes", "no")})


def test_text_is_used_beside_numbers_and_again_when_predicting(encoder):
    target = notes(1)
    result = adapted(notes(0), target, text_encoder=encoder)
    assert agreement(result.label, target.label) > 0.95
    assert predict(result.attrs["model"], target, text_encoder=encoder).label.tolist() == result.label.tolist()
    with pytest.raises(UsageError, match="text_encoder"):  # A checkpoint must not choose what is loaded.
        predict(result.attrs["model"], target)
    with pytest.raises(UsageError, match="text"):
        adapted(*sites(), text_encoder=encoder)


def test_another_language_in_either_table_gets_the_multilingual_encoder():
    english = ["The battery is very good and it lasts.", "I would not buy this again."]
    assert text_encoders.suitable_encoder([english, english]) == text_encoders.ENGLISH
    for other in ("Der Akku ist sehr gut und hält lange.", "La batería dura mucho.", "電池がとても長持ちします"):
        assert text_encoders.suitable_encoder([english, [other]]) == text_encoders.MULTILINGUAL


def test_dates_give_their_cycles_and_not_their_clock():
    def year(start, form):
        days = pd.date_range(start, periods=200)
        noise = np.random.default_rng(0).normal(size=200)
        return pd.DataFrame(
            {"when": days.strftime(form), "x": noise, "label": np.where(days.day_of_week > 4, "off", "on")}
        )

    target = year("2031-03-01", "%d.%m.%Y")
    result = adapted(year("2024-01-01", "%Y-%m-%d"), target)
    assert agreement(result.label, target.label) == 1
    assert findings(result).model.data_info.derived["when"]["cycles"] == ["day of week"]


def test_days_and_months_that_could_be_swapped_are_not_guessed():
    assert date_format(pd.Series(["01/02/2024", "03/04/2024"])) is None
    assert date_format(pd.Series(["01/02/2024", "13/04/2024"])) == "%d/%m/%Y"
    assert usable_cycles(pd.Series(pd.date_range("2024-01-01", periods=100, freq="h"))) == ["time of day"]


def recording(seed):
    states = np.repeat(np.arange(12) % 2, 320)
    waves = np.sin(np.where(states, 1.2, 0.4) * np.arange(len(states)))
    noisy = waves + 0.3 * np.random.default_rng(seed).normal(size=(2, len(states)))
    time = np.arange(len(states)) / 50
    return pd.DataFrame({"time": time, "x": noisy[0], "y": noisy[1], "label": np.where(states, "run", "walk")})


def test_a_long_recording_is_cut_into_windows_and_the_model_exports():
    target = recording(1)
    result = adapted(saved(recording(0), "a.csv"), saved(target, "b.csv"), window=64)
    assert result.id.tolist() == [str(start) for start in range(0, len(target), 64)]
    assert agreement(result.label, target.label[::64]) == 1
    model = load(result.attrs["model"])
    assert model.predict("b.csv").tolist() == result.label.tolist()

    x = target[["x", "y"]].to_numpy(np.float32).reshape(-1, 64, 2).transpose(0, 2, 1).copy()
    export(model, "model.onnx")
    logits = onnxruntime.InferenceSession("model.onnx").run(["logits"], {"x": x})[0]
    torch.testing.assert_close(torch.tensor(logits).softmax(1), model(torch.tensor(x)).softmax(1), atol=0.03, rtol=0)
    with pytest.raises(UsageError, match="less than the window"):
        adapted("a.csv", "b.csv", window=5000)


def test_many_numbers_are_a_regression_with_intervals_that_a_stored_model_keeps():
    source, target = (frame.assign(label=(50 * frame.a + 1000 + 5 * np.sin(99 * frame.b))) for frame in sites())
    result = adapted(source, target, changed="population")
    assert list(result) == ["id", "value", "low", "high"]
    assert np.abs(result.value - target.label).mean() < 10
    assert ((result.low < target.label) & (target.label < result.high)).mean() > 0.8
    predict(result.attrs["model"], target, "again.csv")
    pd.testing.assert_frame_equal(read_predictions("again.csv"), result)

    export(result.attrs["model"], "model.onnx")
    x = target[list("abcd")].to_numpy(np.float32)
    values = onnxruntime.InferenceSession("model.onnx").run(["values"], {"x": x})[0]
    np.testing.assert_allclose(values[:, 0], result.value, rtol=1e-4)


def test_a_few_whole_numbers_are_classes_unless_the_user_says_otherwise():
    source, target = sites(names=(3, 5, 8))
    assert set(adapted(source, target).label) == {"3", "5", "8"}
    assert "value" in adapted(source, target, task="regression")


def test_several_sources_are_all_learnt_from():
    first = site(120)
    _, target = sites()
    result = adapted([first[first.label != "leak"], site(120, seed=1).query("label != 'ok'")], target)
    assert agreement(result.label, target.label) > 0.95
