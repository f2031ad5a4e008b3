import shutil
from itertools import count
from string import ascii_uppercase

import pytest
import torch
from support import tiny_config

from espnet_dies.asr.checkpoints import save
from espnet_dies.asr.export import export_model
from espnet_dies.asr.model import build_stock, lecun_init
from espnet_dies.corpus.data_dir import read_data_dir, write_table
from espnet_dies.files import write_yaml
from espnet_dies.settings import Decoding

SIZES = {"attention_heads": 2, "linear_units": 8, "num_blocks": 1}
ARCHITECTURES = {
    "rnn": {"decoder_conf.context_residual": True},
    "conformer": {
        "encoder": "conformer",
        "encoder_conf": SIZES | {"output_size": 8},
        "decoder": "transformer",
        "decoder_conf": SIZES,
        "normalize": None,
    },
    "gru": {"encoder_conf.rnn_type": "gru", "model_conf.ctc_weight": 1.0},
    "gru_decoder": {"decoder_conf.rnn_type": "gru"},
    "features": {"frontend": None, "frontend_conf": {}, "input_size": 12},
}
CARD = {"format": 1, "id": "tiny", "longest_seconds": 5, "frontend_params": 0, "lm": None}


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Untrained models of each architecture. Their hypotheses are nonsense, but not empty."""
    root, tokens = tmp_path_factory.mktemp("exports"), [*ascii_uppercase, "<space>"]
    for name, values in ARCHITECTURES.items():
        torch.manual_seed(1)
        plain = {"frontend_conf.hop_length": 512, "token_type": "char"}
        plain["token_list"] = ["<blank>", "<unk>", *tokens, "<sos/eos>"]
        config = tiny_config(**plain | values)
        lecun_init(model := build_stock(config))
        for key, weight in model.named_parameters():
            weight.data *= 1 if name == "conformer" and "ctc" not in key else 2.5
        write_yaml((work := root / f"{name}-trained") / "config.yaml", config)
        save(work / "model.pth", model.state_dict())
        card = CARD | {"scores": {}, "data": {}, "genes": {}, "lineage": []}
        export_model(work, root / name, Decoding(beam_size=2, penalty=0.5), card, work)
    return {name: root / name for name in ARCHITECTURES}


@pytest.fixture
def own_export(exports, tmp_path):
    return shutil.copytree(exports["rnn"], tmp_path / "model")


@pytest.fixture(scope="session")
def recordings(mini):
    """The sample's distinct utterances, longest first."""
    sets = (read_data_dir(mini / name) for name in ("train_nodev", "train_dev", "test"))
    distinct = {u.digest: u for data in sets for u in data.utterances}
    return sorted(distinct.values(), key=lambda u: -u.seconds)


@pytest.fixture
def data_dir(recordings, tmp_path):
    """Writes a data directory, by default of two speakers with three utterances each."""
    numbers = count()

    def make(speakers=("ann", "bob") * 3, texts=None, paths=None):
        folder, keys = tmp_path / f"data{next(numbers)}", [f"u{n}" for n in range(len(speakers))]
        texts = [u.text for u in recordings] if texts is None else texts
        paths = paths or [u.source.place for u in recordings]
        for name, values in {"wav.scp": paths, "utt2spk": speakers, "text": texts}.items():
            if rows := {k: v for k, v in zip(keys, values, strict=False) if v is not None}:
                write_table(folder / name, rows)
        return folder

    return make
