"""Teaching inside stock ESPnet's trainer."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
import torch
from espnet2.bin.asr_inference import Speech2Text
from support import ROOT

from espnet_dies import api
from espnet_dies.corpus.data_dir import read_table, write_table
from espnet_dies.files import read_yaml, write_yaml
from espnet_dies.plugin.asr_train import main

STUDENT = {
    "token_type": "char",
    "frontend_conf": {"n_mels": 20},
    "encoder_conf": {"num_layers": 2, "hidden_size": 8, "output_size": 8},
    "decoder": "rnn",
    "decoder_conf": {"hidden_size": 8, "att_conf": {"adim": 8}},
    "optim": "adam",
    "max_epoch": 2,
    "batch_type": "sorted",
    "num_workers": 0,
    "use_matplotlib": False,
    "use_tensorboard": False,
}
BIN = Path(sys.executable).parent


@pytest.fixture
def recipe(search, mini, tmp_path, monkeypatch):
    """A folder with all that the manual's example names."""
    api.export(search("generations=0").path, tmp_path / "exp/asr_large")
    for part, name in (("train", "train_nodev"), ("valid", "train_dev")):
        shutil.copytree(mini / name, tmp_path / "dump/raw" / part)
        listed = read_table(mini / name / "wav.scp", [])
        shapes = {key: str(soundfile.info(path).frames) for key, path in listed.items()}
        write_table(tmp_path / f"exp/asr_stats/{part}/speech_shape", shapes)
    tokens = read_yaml(tmp_path / "exp/asr_large/config.yaml")["token_list"]
    (tmp_path / "tokens.txt").write_text("".join(f"{token}\n" for token in tokens))
    write_yaml(tmp_path / "conf/train_asr_student.yaml", STUDENT)
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/plugin.md").read_text()
    return re.search(r"```sh\n(espnet-dies-asr-train .*?)```", manual, re.S)[1].strip()


def test_the_manuals_example_trains_a_stock_model_and_resumes(recipe, mini):
    def run(command):
        path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-c", command], env=os.environ | path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-2000:]
        return re.findall(r"(\d)epoch results: \[train\] (.*) \[valid\] (.*)", done.stderr.decode())

    (_, train, valid), _ = run(recipe)
    loss = {name: float(value) for name, value in re.findall(r"(loss\w*)=([\d.]+)", train)}
    base = (loss["loss_ctc"] + loss["loss_att"]) / 2
    taught = 0.5 * loss["loss_enc"] + 0.5 * 2**2 * loss["loss_dec"]
    assert loss["loss"] == pytest.approx(0.3 * taught + 0.7 * base, abs=0.01)
    assert "loss_enc" not in valid

    as_asr_sh = recipe.replace(
        "espnet-dies-asr-train", "espnet-dies-python -m espnet2.bin.asr_train"
    )
    ((epoch, train, _),) = run(f"{as_asr_sh} --resume true --max_epoch 3")
    assert epoch == "3" and "loss_enc" in train
    stock = Speech2Text("exp/asr_student/config.yaml", beam_size=2)
    stock.asr_model.load_state_dict(torch.load("exp/asr_student/valid.loss.ave.pth"), strict=True)
    assert stock(soundfile.read(next((mini / "test/wav").iterdir()))[0])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--teaching_conf temprature=2", "did you mean 'temperature'"),
        ("--teacher exp/nowhere", "no such file or folder"),
        ("--frontend_conf fs=8000", "sampled at 16000 Hz; give a teacher"),
    ],
)
def test_mistakes(recipe, more, message):
    with pytest.raises(SystemExit, match=message):
        main([word for word in f"{recipe} {more}".split()[1:] if word != "\\"])


def test_the_stand_in_for_python_runs_anything_else_unchanged():
    command = [BIN / "espnet-dies-python", "-c", "import sys; print(sys.argv[1:]); sys.exit(3)"]
    done = subprocess.run([*command, "-m", "espnet2.bin.asr_train"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "['-m', 'espnet2.bin.asr_train']\n")
