import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from filelock import FileLock
from support import ROOT, succeed

from espnet_dies.errors import UserError
from espnet_dies.phonemes import figures
from espnet_dies.phonemes.classifier import load_classifier
from espnet_dies.phonemes.comparison import compare
from espnet_dies.phonemes.config import read_config
from espnet_dies.phonemes.segments import read_segments

QUICK = ("min_segments=2", "seeds=[0]", "methods.bp.epochs=200", "methods.ga.generations=20")


@pytest.fixture
def run(tones, tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(figures, "write_figures", lambda *_: None)

    def run(*overrides, exp="exp", sets=("train_nodev", "train_dev", "test")):
        config = read_config("paper", [*QUICK, *overrides], ["bp", "ga"])
        compare(config, *(name and tones / name for name in sets), tmp_path / exp)
        return {
            path.relative_to(tmp_path / exp): (path.read_bytes(), path.stat().st_mtime_ns)
            for path in (tmp_path / exp).glob("runs/*/*/classifier.json")
        }

    return run


def test_run_sh_on_timit_then_the_saved_classifier_on_new_segments(make_timit, tmp_path):
    overrides = " ".join([*QUICK, "methods.es.generations=2"])
    timit = make_timit(tmp_path / "my timit")
    options = [
        "--timit",
        timit,
        "--config",
        "conf/paper.yaml",
        "--nj",
        "1",
        "--mlp_args",
        overrides,
    ]
    done = subprocess.run(
        [ROOT / "egs2/an4/mlp1/run.sh", *options],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    exp, data = tmp_path / "exp/timit_phones/paper", tmp_path / "data/timit_phones/test"
    assert "A 64-36-18 MLP" in (exp / "RESULTS.md").read_text()
    assert {path.name for path in exp.glob("*.png")} == {"curves.png", "confusions.png"}
    with (exp / "results.csv").open() as table:
        rows = {row["method"]: row for row in csv.DictReader(table) if row["set"] == "test"}
    assert rows.keys() == {"bp", "ga", "es"} and float(rows["bp"]["overall"]) > 80

    model, segments = shutil.move(exp / "classifier.json", tmp_path), read_segments(data)
    (data / "text").unlink()
    lines = succeed("phonemes", "classify", model, "--data", data).splitlines()
    answers = dict(line.split("\t") for line in lines)
    right = sum(answers[key] == label for key, label in segments.labels.items())
    assert 100 * right / 54 == pytest.approx(float(rows["bp"]["overall"]), abs=0.01)

    source, clip = segments.sources["fddd0-sa1-005"], tmp_path / "clip.flac"
    soundfile.write(clip, soundfile.read(source.place)[0][8000:9600], 16000)
    label = segments.labels["fddd0-sa1-005"]
    assert succeed("phonemes", "classify", model, clip) == f"{clip}\t{label}\n"


def test_a_rerun_trains_only_what_is_missing_and_the_test_set_changes_nothing(run, tmp_path):
    first = run(sets=("train_nodev", "train_dev", None))
    assert "test" not in (tmp_path / "exp/results.csv").read_text()
    (tmp_path / "exp/runs/ga/seed0/training.json").unlink()
    second = run("seeds=[0, 1]")
    bp, ga, other = (
        Path(f"runs/{n}/classifier.json") for n in ("bp/seed0", "ga/seed0", "ga/seed1")
    )
    assert second[bp] == first[bp] and second[ga][1] != first[ga][1]
    assert first[ga][0] == second[ga][0] != second[other][0]


def test_finished_work_is_never_replaced(run, tmp_path):
    before = run()
    with pytest.raises(UserError, match=r"trained with rate 0\.7, not 0\.1"):
        run("methods.bp.rate=0.1")
    with pytest.raises(UserError, match="trained with data"):
        run(sets=("train_nodev", "test", None))
    with FileLock(tmp_path / "exp/.phonemes"), pytest.raises(UserError, match="is running"):
        run()
    with pytest.raises(UserError, match="holds other files"):
        run(exp=".")
    assert run() == before


def test_unusable_data_is_refused(run):
    with pytest.raises(UserError, match="shares 108 segments with the training set"):
        run(sets=("train_nodev", "train_dev", "train_nodev"))
    with pytest.raises(UserError, match="lower min_segments"):
        run("min_segments=7")


def test_a_damaged_classifier_is_refused(run, tmp_path):
    run()
    tree = json.loads((path := tmp_path / "exp/classifier.json").read_text())
    for change, message in [
        ({"version": 2}, "format version 2"),
        ({"format": None}, "not a phoneme classifier"),
        ({"phonemes": ["ah"]}, "damaged"),
        ({"scale": "text"}, "damaged"),
    ]:
        path.write_text(json.dumps(tree | change))
        with pytest.raises(UserError, match=message):
            load_classifier(path.parent)
