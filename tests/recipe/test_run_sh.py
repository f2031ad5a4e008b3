"""These drive run.sh itself."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import ROOT, rows, succeed

MINI = ("--corpus", "mini_an4", "--nj", "1")
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "AN4"} | {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"
}


def run_sh(folder, *arguments, script=ROOT / "egs2/an4/dies1/run.sh", status=0, **variables):
    done = subprocess.run(
        [script, *arguments],
        cwd=folder,
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_stage_ranges_and_reruns(tmp_path):
    exp = tmp_path / "exp/mini_an4/my tag"
    options = (*MINI, "--tag", "my tag", "--dies_args", "generations=1 finish.sizes=[20k, 10k]")
    run_sh(tmp_path, *options, "--stop-stage=5")
    assert (tmp_path / "data/mini_an4/test/wav.scp").exists() and not exp.exists()
    assert "holds no search" in run_sh(tmp_path, *options, "--stage", "12", status=1)
    run_sh(tmp_path, *options, "--stage", "10", "--stop_stage", "10")
    assert list(exp.glob("cache/*.f32")) and not (exp / "results.csv").exists()
    run_sh(tmp_path, *options, "--stage", "11", "--stop_stage", "11")
    assert len(table := rows(exp)) == 6 and not list(exp.glob("individuals/*/decode_test"))

    trained = {path: path.stat().st_mtime_ns for path in exp.glob("individuals/*/result.json")}
    said = run_sh(tmp_path, *options, "--stage", "10")
    assert "test CER" in said and "mean nothing" in said
    assert said.endswith("Chosen model: exp/mini_an4/my tag/chosen\n")
    assert rows(exp) == table and trained == {path: path.stat().st_mtime_ns for path in trained}
    assert (exp / "chosen.zip").exists() and "test CER" in (exp / "RESULTS.md").read_text()

    assert not (exp / "adapted").exists()
    adapting = ("--stage", "15", "--stop_stage", "15", "--sat", "true")
    said = run_sh(tmp_path, *options, *adapting, "--adapt_args", "--method sbr --supervised")
    assert "\nCER " in said and (exp / "chosen_sat.zip").exists()
    assert list(exp.glob("adapted/chosen_sat/test/*.npz"))


def test_a_dry_run_makes_missing_data_and_trains_nothing(tmp_path):
    said = run_sh(tmp_path, *MINI, "--stage", "10", "--dry_run")
    for part in ("encoder_conf.hidden_size", "4 utterances", "parameters", "Time: about", "Disk:"):
        assert part in said
    assert not (tmp_path / "exp").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--stag", "10"], 2, "unknown option '--stag'"),
        (["--stage", "ten"], 2, "whole number"),
        (["--stage"], 2, "needs a value"),
        (["--train_set", "a"], 2, "both --train_set and --valid_set"),
        ([*MINI, "--study", "conf/search.yaml"], 1, "is a search config"),
        (["--corpus", "timit"], 2, "an4 or mini_an4"),
        (["--stage", "10", "--an4", "nowhere"], 1, "--corpus mini_an4"),
        ([*MINI, "--dies_args", "seed=$(touch${IFS}run) *"], 1, "key=value"),
    ],
)
def test_mistakes(tmp_path, arguments, status, message):
    assert message in run_sh(tmp_path, *arguments, status=status)
    assert not (tmp_path / "exp").exists() and not (tmp_path / "run").exists()


def test_sigterm_to_the_script_alone_stops_the_search(tmp_path):
    command = [ROOT / "run.sh", *MINI, "--dies_args", "asr.max_epoch=9999"]
    script = psutil.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    while len(family := script.children(recursive=True)) < 2 or not (tmp_path / "exp").exists():
        assert script.poll() is None
        time.sleep(0.1)
    script.send_signal(signal.SIGTERM)
    assert "Run the same command again" in script.communicate()[1] and script.returncode == 143
    assert not any(process.is_running() for process in family)


def test_an_installed_recipe_honours_path_sh_and_db_sh(tmp_path, an4_root):
    template, recipe = tmp_path / "egs2/TEMPLATE/asr1", tmp_path / "egs2/an4/dies1"
    template.mkdir(parents=True)
    (template / "asr.sh").touch()
    (template / "db.sh").write_text(f"AN4={an4_root}\n")
    (template / "path.sh").write_text(f"PATH={ENVIRONMENT['PATH']}$UNSET\n. local/path.sh\n")
    succeed("install-recipe", tmp_path)
    (recipe / "conf/search.yaml").write_text("mine")
    assert "Kept" in succeed("install-recipe", tmp_path)
    assert (recipe / "conf/search.yaml").read_text() == "mine"
    run_sh(recipe, "--stop_stage", "5", script="./run.sh", PATH=os.defpath)
    assert len((recipe / "data/an4/test/text").read_text().splitlines()) == 130
    assert len(list(template.iterdir())) == 3


def test_the_wheel_carries_the_recipe_and_its_presets(tmp_path):
    if not (uv := shutil.which("uv", path=ENVIRONMENT["PATH"])):
        pytest.skip("install uv")
    junk = shutil.ignore_patterns(".*", "data", "exp", "downloads", "build", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=junk)
    subprocess.run([uv, "build", "-q", "--python", sys.executable, source], check=True)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), tmp_path / "site", "zip")
    for pattern in ("run.sh", "conf/*", "local/*"):
        for path in ROOT.glob(pattern):
            packed = tmp_path / "site/espnet_dies/recipe" / path.relative_to(ROOT)
            assert packed.read_bytes() == path.read_bytes()


def test_sets_are_named_as_for_asr_sh_and_cmd_sh_names_the_queue(tmp_path, mini):
    places = {"dump/raw/train": "train_nodev", "data/valid": "train_dev", "dump/raw/dev": "test"}
    for place, name in places.items():
        shutil.copytree(mini / name, tmp_path / place)
    (tmp_path / "data/train").mkdir()  # The dump comes first.
    (tmp_path / "cmd.sh").write_text('export train_cmd="slurm.pl --config none.conf"\n')
    options = ("--train_set", "train", "--valid_set", "valid", "--test_sets", f"dev {mini}/test")
    options += ("--config", "search_mini", "--nj", "1", "--dies_args", "generations=0")
    assert "none.conf: No such file" in run_sh(tmp_path, *options, status=1)
    assert "no set 'eval'" in run_sh(tmp_path, *options, "--test_sets", "eval", status=2)
    said = run_sh(tmp_path, *options, "--cmd", "run.pl", "--stop_stage", "12")
    assert said.endswith("Chosen model: exp/train/search_mini/chosen\n")
    decoded = tmp_path.glob("exp/train/search_mini/individuals/g00-00/decode_*")
    assert {folder.name for folder in decoded} == {"decode_dev_set", "decode_test"}
