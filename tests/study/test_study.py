import shutil

import pytest
from support import dies, rows

from espnet_dies.asr import evaluate
from espnet_dies.cli.study import study
from espnet_dies.errors import UserError
from espnet_dies.files import write_yaml
from espnet_dies.search.site import Site
from espnet_dies.study.plan import read_study
from espnet_dies.study.run import estimate_study

SHORT = {"generations": 1, "finish.epochs": 0, "asr.max_epoch": 2}
GRID = {"search": "search_mini", "overrides": SHORT, "grid": {"mode": ["cma", "enc+dec"]}}


def test_a_study_equals_its_searches_run_alone_and_repeats_no_work(
    search, mini, tmp_path, monkeypatch
):
    alone = search(*(f"{key}={value}" for key, value in SHORT.items()), "seed=1")
    trained, train = [], evaluate._train
    monkeypatch.setattr(
        evaluate, "_train", lambda job, facts: trained.append(job) or train(job, facts)
    )
    write_yaml(config := tmp_path / "study.yaml", GRID | {"seeds": [0, 1]})
    sets, exp = (mini / "train_nodev", mini / "train_dev"), tmp_path / "study"
    study(str(config), *sets, exp, test=[mini / "test"])
    assert len(trained) == 2 + 4 * 3  # An initial individual for each seed, not for each run.
    assert rows(exp / "runs/mode=enc+dec-seed1") == rows(alone.path)
    assert len(list(exp.glob("cache/features-*.f32"))) == 3
    table = (exp / "report/tables/table3.md").read_text()
    assert "mode=cma (2 seeds)" in table and "test CER less mode=cma" in table

    shutil.move(exp, moved := tmp_path / "moved")
    write_yaml(config, GRID | {"seeds": [0, 1], "grid": {"mode": ["cma", "enc", "enc+dec"]}})
    study(str(config), *sets, moved)
    assert len(trained) == 14 + 2 * 3


def test_a_dry_run_counts_the_work_and_leaves_nothing(search, mini, tmp_path):
    write_yaml(
        config := tmp_path / "study.yaml", GRID | {"arms": {"a": None, "b/c": {"population": 5}}}
    )
    site = Site(mini / "train_nodev", mini / "train_dev", tmp_path / "exp")
    lines = estimate_study(read_study(config, []), site).splitlines()[2:6]
    counts = {cells[1].strip(): int(cells[2]) for line in lines if (cells := line.split("|"))}
    assert list(counts.values()) == [4, 3, 5, 5] and "b_c,mode=cma-seed0" in counts
    assert not site.exp.exists()


def test_the_presets():
    cells = read_study("study_paper", [])
    assert {(c.request.config.mode, c.request.config.population) for c in cells} == {
        (mode, size) for mode in ("cma", "enc", "dec", "enc+dec") for size in (15, 25, 50)
    }
    for preset in ("study_additions", "study_pilot"):
        cells = read_study(preset, [])
        assert len({repr(cell.request.identity()) for cell in cells}) == len(cells) > 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"mdoe": ["cma"]}}, "did you mean 'mode'"),
        ({"grid": {"mode": "cma"}}, "grid.mode: should be a valid list"),
        ({"seeds": [1, 1]}, "list each value and seed once"),
        ({"seeds": list(range(600))}, "over the limit"),
        ({"overrides": {"mode": "enc"}}, "the study varies mode"),
    ],
)
def test_mistakes(tmp_path, changes, message):
    write_yaml(config := tmp_path / "study.yaml", GRID | changes)
    with pytest.raises(UserError, match=message):
        read_study(config, [])


def test_a_search_config_is_no_study(mini, tmp_path):
    sets = ("--train", mini / "train_nodev", "--valid", mini / "train_dev")
    assert "is a search config" in dies("study", "search", *sets, "--exp", tmp_path).stderr
