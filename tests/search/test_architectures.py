"""Teaching, inheritance and export across what ESPnet's ASR task builds."""

import pytest
import soundfile
from support import dies, rows, stock_model, succeed

from espnet_dies import api
from espnet_dies.corpus.data_dir import read_table
from espnet_dies.errors import UserError
from espnet_dies.files import read_json, read_yaml, write_yaml
from espnet_dies.search.request import read_request

SHORT = (
    "generations=1",
    "population=3",
    "asr.max_epoch=1",
    "finish.epochs=1",
    "decode.beam_size=2",
)
SMALL = {"output_size": 16, "attention_heads": 2, "num_blocks": 2}
WIDE = SMALL | {"linear_units": 24}
GATED = SMALL | {"cgmlp_linear_units": 24, "cgmlp_conv_kernel": 5}
ATTENDING = {"attention_heads": 2, "linear_units": 24, "num_blocks": 1}
CONVOLVING = ATTENDING | {"conv_wshare": 2, "conv_kernel_length": [5]}
RNN = {"num_layers": 2, "hidden_size": 12, "output_size": 12}
MODELS = [
    ("vgg_rnn", RNN, "rnn", {"hidden_size": 8, "rnn_type": "gru", "att_conf": {"atype": "dot"}}),
    ("rnn", RNN | {"rnn_type": "gru", "use_projection": False}, "transformer", ATTENDING),
    ("conformer", WIDE | {"interctc_layer_idx": [1]}, "rnn", {"hidden_size": 8}),
    ("branchformer", GATED, "lightweight_conv", CONVOLVING),
    ("contextual_block_transformer", WIDE, "dynamic_conv", CONVOLVING),
    ("transformer", WIDE, None, {}),
]


def assert_taught_heirs_that_stock_decodes(run, mini, out):
    table = rows(run.path)
    assert {row["status"] for row in table} == {"ok"}, [row["cause"] for row in table]
    assert len({row["params"] for row in table}) > 1 and all(row["parent"] for row in table[1:])
    assert "loss_enc" in read_json(run.folder("g01-00") / "curve.json")[0]["train"]
    name = api.export(run.path, out)
    ((key, path),) = read_table(mini / "train_dev/wav.scp", []).items()
    found = stock_model(out)(soundfile.read(path, dtype="float32")[0])
    heard = (found[0] if isinstance(found, tuple) else found)[0][0]  # With intermediate CTC.
    assert {key: " ".join(heard.split())} == read_table(run.folder(name) / "dev.hyp", [])


@pytest.mark.parametrize("family", ["transformer", "conformer", "e_branchformer"])
def test_presets(search, mini, tmp_path, family):
    run = search(*SHORT, "asr.encoder_conf.num_blocks=2", config=f"search_{family}")
    assert read_yaml(run.base / "config.yaml")["encoder"] == family
    assert_taught_heirs_that_stock_decodes(run, mini, tmp_path / "out")


@pytest.mark.parametrize(("encoder", "encoder_conf", "decoder", "decoder_conf"), MODELS)
def test_init_gives_a_search_that_runs(
    search, mini, tmp_path, encoder, encoder_conf, decoder, decoder_conf
):
    asr = {"encoder": encoder, "encoder_conf": encoder_conf, "frontend_conf": {"n_mels": 20}}
    asr |= {"decoder": decoder, "decoder_conf": decoder_conf, "optim": "adam"}
    asr |= {"patience": "none", "init": "none"}  # As many of ESPnet's recipes spell null.
    asr["model_conf"] = {"ctc_weight": 0.3 if decoder else 1.0}
    write_yaml(own := tmp_path / "my conf/train: asr.yaml", asr)
    succeed("init", own, "--out", config := tmp_path / "search.yaml")
    run = search(*SHORT, config=config)
    assert_taught_heirs_that_stock_decodes(run, mini, tmp_path / "out")


def test_init_prints_by_default_and_overwrites_nothing(tmp_path):
    (config := tmp_path / "search.yaml").write_text(succeed("init", "train_asr_conformer.yaml"))
    genes = read_request(config).config.genes
    assert genes["enc_output_size"].step % 4 == 0 and genes["enc_cnn_module_kernel"].type == "odd"
    assert "exists already" in dies("init", "train_asr_rnn.yaml", "--out", config).stderr
    assert "give a training config" in dies("init", config).stderr


def test_transducers_are_refused_before_training(search, tmp_path):
    with pytest.raises(UserError, match="transducers are not supported"):
        search("asr.decoder=transducer")
    write_yaml(own := tmp_path / "own.yaml", {"decoder": "transducer"})
    assert "transducers are not supported" in dies("init", own).stderr
    assert not (tmp_path / "exp/individuals").exists()


def test_a_config_extends_another(tmp_path):
    write_yaml(tmp_path / "a/own.yaml", {"optim": "sgd"})
    base = {"extends": "search_mini.yaml", "asr_config": "own.yaml", "asr": {"max_epoch": 9}}
    write_yaml(tmp_path / "a/search_mini.yaml", base)
    write_yaml(
        top := tmp_path / "top.yaml", {"extends": "a/search_mini.yaml", "genes": {"mu": None}}
    )
    request = read_request(top)
    assert request.asr == {"optim": "sgd"} and "mu" not in request.config.genes
    assert (request.config.asr["max_epoch"], request.config.asr["batch_size"]) == (9, 2)
    write_yaml(tmp_path / "a/search_mini.yaml", {"extends": "../top.yaml"})
    with pytest.raises(UserError, match="circle"):
        read_request(top)
