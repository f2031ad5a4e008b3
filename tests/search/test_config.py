import subprocess
import sys

import pytest
from support import search_arguments

from espnet_dies.asr.model import size_of
from espnet_dies.asr.training_config import check_config
from espnet_dies.errors import UserError
from espnet_dies.recipe import PRESETS
from espnet_dies.search.blueprint import make_blueprint
from espnet_dies.search.request import read_request, split_overrides
from espnet_dies.search.setup import check_request


def blueprint(*overrides):
    request = read_request("search_paper", overrides)
    return make_blueprint(request.config, request.asr, "")


@pytest.mark.parametrize(
    ("mode", "count"), [("cma", 10), ("enc", 11), ("dec", 11), ("enc+dec", 13)]
)
def test_each_mode_has_the_papers_genes(mode, count):
    assert len(blueprint(f"mode={mode}").genome.genes) == count


def test_the_papers_initial_individual():
    plan = blueprint()
    config, learning = plan.build(plan.genome.express(plan.genome.box.start))
    assert config["patience"] == 2
    assert (learning.teaching.mu, learning.teaching.lam, learning.teaching.temperature) == (
        0.3,
        0.5,
        20,
    )
    size = size_of(check_config(config, "", 0) | {"token_list": list(map(str, range(30)))})
    assert round(size, -4) == 8_120_000


def test_overrides():
    words = "seed=1 asr.optim_conf.lr=1e-3 seed=2 finish.sizes=[1M, 300k] time_limit=1.5h"
    config = read_request("search_paper", split_overrides(f"{words} parent='$(a b)'")).config
    assert (config.seed, config.asr, config.parent) == (2, {"optim_conf": {"lr": 0.001}}, "$(a b)")
    assert (config.finish.sizes, config.time_limit) == ([1_000_000, 300_000], 5400)


def test_overriding_an_evolving_value_moves_its_genes_start():
    assert blueprint("teaching.mu=0.6").genome.genes["mu"].init == 0.6


@pytest.mark.parametrize(
    ("overrides", "messages"),
    [
        (["populaton=3", "seed=x"], ["populaton: unknown key; did you mean 'population'", "seed:"]),
        (["genes.mu.rnge=[0,1]"], ["genes.mu.rnge: unknown key; did you mean 'range'"]),
        (["genes.eunits.path=encoder_conf.hiden_size"], ["mean 'encoder_conf.hidden_size'"]),
        (["genes.eunits.init=5000"], ["genes.eunits: init 5000 is outside [32, 1024]"]),
        (["asr.encoder_conf.hidden_size=5"], ["genes.eunits: init 5 is outside"]),
        (["genes.mu={path: teaching.mu, range: [0, 2]}"], ["teaching.mu", "narrow its gene's"]),
        (["genes.eprojs.path=encoder_conf.hidden_size"], ["eunits and eprojs share"]),
        (["decode.beam=3"], ["decode.beam: unknown key; did you mean 'beam_size'"]),
        (["time_limit=30"], ["time_limit", "30m"]),
        (["generations"], ["key=value"]),
        (["asr_config=train_asr_rn.yaml"], ["did you mean 'train_asr_rnn.yaml'"]),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(overrides, messages):
    with pytest.raises(UserError) as caught:
        check_request("search_paper", overrides)
    assert all(message in str(caught.value) for message in messages)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", r":2: .*given twice"),
        ("genes:\n\ta: 1", r":2: .*not tabs"),
        ("seed: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "expands to over"),
        ("", "expected lines"),
        ("#" * (17 << 20), "16 MiB"),
    ],
    ids=range(6),
)
def test_bad_yaml(text, message, tmp_path):
    (tmp_path / "search.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_request(tmp_path / "search.yaml")


def test_a_config_saved_on_windows(tmp_path):
    text = (PRESETS / "search_paper.yaml").read_text().replace("\n", "\r\n")
    (tmp_path / "search.yaml").write_bytes(text.encode("utf-8-sig"))
    assert read_request(tmp_path / "search.yaml").config == read_request("search_paper").config


def test_espnets_own_keys_are_checked_together():
    given = {"max_epok": 3, "encoder_conf": {"hiden_size": 3}, "decoder": "transducer"}
    with pytest.raises(UserError) as caught:
        check_config(given | {"batch_size": "x", "init_param": ["a"]}, "train.yaml", 0)
    for part in (
        "mean 'max_epoch'",
        "mean 'hidden_size'",
        "transducers",
        "batch_size",
        "init_param",
    ):
        assert part in str(caught.value)


def test_a_model_past_the_size_limit_is_refused():
    with pytest.raises(UserError, match="over the limit"):
        check_config({"decoder": "rnn", "encoder_conf": {"hidden_size": 50000}}, "train.yaml", 0)


def test_help_status_and_config_errors_import_no_torch(search, mini, tmp_path):
    run = search("generations=0")
    bad = [*search_arguments(mini, tmp_path / "other"), "seeed=1"]
    for arguments, status in ((["--help"], 0), (["status", run.path], 0), (bad, 1)):
        command = [sys.executable, "-X", "importtime", "-m", "espnet_dies", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert done.returncode == status and "typer" in imported
        assert not imported & {"torch", "espnet2", "cma"}
