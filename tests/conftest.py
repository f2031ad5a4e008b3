import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import search_arguments, succeed

from espnet_dies.corpus.an4 import prepare_an4, prepare_mini_an4
from espnet_dies.search import setup, site, start


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def mini(tmp_path_factory):
    prepare_mini_an4(data := tmp_path_factory.mktemp("mini"))
    return data


@pytest.fixture(scope="session")
def an4_root():
    if not os.environ.get("AN4"):
        pytest.skip("set AN4 to a copy of the corpus")
    return Path(os.environ["AN4"])


@pytest.fixture(scope="session")
def an4(an4_root, tmp_path_factory):
    prepare_an4(data := tmp_path_factory.mktemp("an4"), an4_root, Path())
    return data


@pytest.fixture(scope="session")
def learnt(an4, tmp_path_factory):
    """An export of a small model that has really learnt from AN4, with global statistics."""
    folder = tmp_path_factory.mktemp("learnt")
    succeed(
        *search_arguments(an4, folder / "exp"),
        *("generations=0", "asr.max_epoch=14", "asr.batch_size=8", "asr.normalize=global_mvn"),
        *("asr.normalize_conf={}", "asr.encoder_conf.hidden_size=48", "asr.optim_conf.lr=6e-3"),
        *("asr.encoder_conf.output_size=48", "asr.decoder_conf.hidden_size=48"),
        *("asr.token_type=char", "decode.beam_size=10", "training.lecun_init=true"),
    )
    succeed("export", folder / "exp", folder / "model")
    return folder / "model"


@pytest.fixture
def search(mini, tmp_path, monkeypatch):
    """Runs a search with a thread for a worker, which spares each test the imports."""
    monkeypatch.setattr(site, "WorkerPool", lambda *_: ThreadPoolExecutor(1))

    def run(*overrides, exp="exp", config="search_mini", data=mini, gpus=0):
        sets = data / "train_nodev", data / "train_dev"
        request = setup.check_request(config, overrides, *sets)
        return start.run_search(request, site.Site(*sets, tmp_path / exp, site.Machines(gpus=gpus)))

    return run
