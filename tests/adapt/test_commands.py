"""The commands as a user types them."""

import kaldiio
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from espnet_dies.adapt import storage
from espnet_dies.adapt.adaptation import Adaptation, Knobs
from espnet_dies.cli.main import app
from espnet_dies.corpus.data_dir import read_table
from espnet_dies.errors import UserError

BRIEF = ["rounds=1", "passes=1", "steps=1", "rate=20"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dies(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout.splitlines()


def test_the_saved_files_repeat_what_adapt_printed(exports, data_dir, recordings, tmp_path):
    model, data, audio = exports["rnn"], data_dir(), recordings[0].source.place
    lines = dies("adapt", model, "--data", data, "--method", "foldable", *BRIEF)
    (out,) = tmp_path.glob("exp/adapt/data0-*")
    assert [line.split()[1] for line in lines[2:4]] == ["ann", "bob"]
    assert lines[-1] == dies("score", model, "--data", data, "--adaptation", out)[-1]
    assert lines[-2].endswith(dies("score", model, "--data", data)[-1].removeprefix("CER"))
    expected = [f"{audio}\t{read_table(out / 'hyp', [])['u0']}"]
    adapted = ["transcribe", model, audio, "--adaptation", out / "ann.npz"]
    assert dies(*adapted) == expected != dies("transcribe", model, audio)
    path, text, confidences = dies(*adapted, "--confidence")[0].split("\t")
    assert [f"{path}\t{text}"] == expected and len(confidences.split()) == len(text.split())
    dies("fold", model, out / "ann.npz", "ann")
    assert dies("transcribe", "ann", audio) == expected


def test_other_settings_do_not_overwrite_an_adaptation(exports, data_dir, tmp_path):
    data = data_dir(["ann"])
    for settings in ([], [], ["prior=2"]):
        dies("adapt", exports["rnn"], "--data", data, *settings)
    assert len(list(tmp_path.glob("exp/adapt/*/ann.npz"))) == 2


def test_without_text_or_utt2spk_all_is_one_speaker(exports, data_dir):
    data = data_dir([None] * 4, [])
    lines = dies("adapt", exports["rnn"], "--data", data, "--method", "sbr", "--out", "o", *BRIEF)
    assert lines[2].replace(" ", "") == "|all|4|-|-|all.npz|"
    assert lines[3:] == ["Adaptations and hypotheses are in o"]


def test_any_speaker_name_gets_a_file_of_its_own_in_the_folder(exports, data_dir, tmp_path):
    names = ["../a", "_._a", "..", "-a", "語" * 200, "語" * 201]
    dies("adapt", exports["rnn"], "--data", data_dir(names), "--out", "o")
    saved = [storage.read_adaptation(path, exports["rnn"])[1] for path in tmp_path.glob("o/*.npz")]
    assert sorted(facts["speaker"] for facts in saved) == sorted(names)


def test_a_model_of_dumped_features(exports, data_dir):
    data, rng = data_dir(["ann"] * 3), np.random.default_rng(0)
    features = {f"u{n}": rng.normal(size=(250, 12)).astype("f") for n in range(3)}
    kaldiio.save_ark(str(data / "feats.ark"), features, scp=str(data / "feats.scp"))
    lines = dies("adapt", exports["features"], "--data", data, "--out", "o", *BRIEF)
    assert lines[-1] == dies("score", exports["features"], "--data", data, "--adaptation", "o")[-1]
    assert lines[-1] != dies("score", exports["features"], "--data", data)[-1]
    with pytest.raises(UserError, match="does not take log-mel"):
        dies("adapt", exports["features"], "--data", data, "--method", "vtln")


def test_speaker_adaptive_training_exports_new_weights_and_no_transform(exports, data_dir):
    dies("sat", exports["rnn"], "sat", "--train", data_dir(), "--epochs", 2)
    old, new = torch.load(exports["rnn"] / "model.pth"), torch.load("sat/model.pth")
    assert old.keys() == new.keys()
    assert 0 < (old["ctc.ctc_lo.weight"] - new["ctc.ctc_lo.weight"]).abs().max() < 0.01


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("adapt model --data data0 --method cmlr", "did you mean 'cmllr'"),
        ("adapt model --data data0 fold=3", "did you mean 'folds'"),
        ("adapt model --data data0 change=wrap", "change.0: should be 'warp'"),
        ("adapt model --data data0 folds=2 bags=2", "set one of them to 1"),
        ("adapt model --data data0 --method cat", "voices.npz: .* 'espnet-dies voices model"),
        ("adapt model --data data0 --out good.npz", "good.npz: is a file"),
        ("adapt model --data data1 --supervised", "data1/text: --supervised needs transcripts"),
        ("adapt model --data data2", "data2/utt2spk: lacks 1 of the ids in wav.scp"),
        ("adapt model --data data4 --supervised", "data4/text: 100% of its tokens"),
        ("adapt model --data model", "model/wav.scp: No such file"),
        ("adapt model --data nowhere", "nowhere: no such folder"),
        ("transcribe model a.wav --adaptation other.npz", "made for another model"),
        ("transcribe model a.wav --adaptation cut.npz", "cut.npz: is damaged"),
        ("transcribe model a.wav --adaptation model/model.pth", "holds no adaptation"),
        ("transcribe model a.wav --adaptation newer.npz", "has format 2; upgrade"),
        ("transcribe model a.wav --adaptation data0", "is a folder"),
        ("score model --data data0 --adaptation data1", "data1/ann.npz: No such file"),
        ("fold model noisy.npz out", "--method foldable"),
        ("fold model good.npz model", "is the model itself"),
        ("fold model good.npz data0", "something other than an export"),
        ("voices model --train data3", "must name two speakers"),
    ],
)
def test_faults_are_named(command, message, exports, own_export, data_dir, tmp_path, monkeypatch):
    data_dir(), data_dir(texts=[]), data_dir(["ann", None]), data_dir(["ann"] * 2)
    data_dir(texts=["ten"])
    for name, model, knobs in [
        ("good", own_export, Knobs()),
        ("noisy", own_export, Knobs(noise=1)),
        ("other", exports["gru"], Knobs()),
    ]:
        storage.write_adaptation(tmp_path / f"{name}.npz", model, Adaptation(knobs), {})
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:-30])
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 2)
        storage.write_adaptation(tmp_path / "newer.npz", own_export, Adaptation(), {})
    with pytest.raises(UserError, match=message):
        dies(*command.split())
