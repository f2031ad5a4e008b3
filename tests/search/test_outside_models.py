"""Starting from a model that stock ESPnet trained, on a config that a search wrote."""

import shutil
import string
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import soundfile
from espnet_model_zoo import downloader
from support import rows, search_arguments, succeed

from espnet_dies.asr.packing import pack_model
from espnet_dies.errors import UserError
from espnet_dies.files import read_json
from espnet_dies.search import exports

QUICK = ("generations=1", "population=3", "asr.max_epoch=2", "inherit.epochs=1", "finish.epochs=1")


@pytest.fixture(scope="module")
def stock_exp(mini, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    other = ("asr.frontend_conf.n_mels=23", "asr.normalize=global_mvn", "asr.token_type=char")
    succeed(*search_arguments(mini, folder / "ours"), "generations=0", "genes={}", *other)
    command = [sys.executable, "-m", "espnet2.bin.asr_train", "--config", "config.yaml"]
    for part, name in (("train", "train_nodev"), ("valid", "train_dev")):
        listed = [line.split() for line in (mini / name / "wav.scp").read_text().splitlines()]
        shapes = "".join(f"{key} {soundfile.info(path).frames}\n" for key, path in listed)
        (folder / name).write_text(shapes)
        command += [f"--{part}_shape_file", folder / name]
        for entry in ("wav.scp,speech,sound", "text,text,text"):
            command += [f"--{part}_data_path_and_name_and_type", f"{mini / name}/{entry}"]
    command += ["--output_dir", folder / "exp", "--num_workers", "0", "--num_att_plot", "0"]
    command += ["--use_matplotlib", "false", "--use_tensorboard", "false"]
    done = subprocess.run(command, cwd=folder / "ours/individuals/g00-00", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    shutil.rmtree(folder / "ours")  # With it goes the statistics file.
    return folder / "exp"


def test_shrinking_a_stock_model_is_one_command(search, stock_exp, tmp_path):
    run = search(f"parent={stock_exp}", "max_params=20%", *QUICK, config="search_shrink")
    original, initial, *others = rows(run.path)
    assert (original["id"], original["status"], original["epochs"]) == ("original", "ok", "0")
    assert initial["parent"] == initial["teacher"] == "original"
    assert all(5 * int(row["params"]) <= int(original["params"]) for row in (initial, *others))

    exports.export(run, run.choose(), tmp_path / "small")
    pack_model(tmp_path / "small", tmp_path / "small.zip")
    again = search(f"teacher={tmp_path / 'small.zip'}", "generations=0", "decode={}", exp="again")
    assert again.results()["original"].outcome.dev_cer == run.choose().outcome.dev_cer


def test_a_teacher_with_other_features_and_tokens_teaches_what_it_can(search, stock_exp):
    tokens = ["<blank>", "<unk>", "<space>", *string.ascii_uppercase, "<sos/eos>"]
    foreign = (f"teacher={stock_exp}", f"asr.token_list={tokens}", "teaching.input=augmented")
    logged = read_json(search(*foreign, *QUICK).folder("g00-00") / "curve.json")[0]["train"]
    assert "loss_enc" in logged and "loss_dec" not in logged
    with pytest.raises(UserError, match="other tokens"):
        search(*foreign, "mode=dec", exp="refused")


def test_a_missing_or_mismatched_model_is_refused(search, stock_exp, tmp_path):
    with pytest.raises(UserError, match="no such file or folder"):
        search(f"teacher={tmp_path}/nowhere")
    config = shutil.copytree(stock_exp, tmp_path / "edited") / "config.yaml"
    config.write_text(config.read_text().replace("num_layers: 2", "num_layers: 3"))
    with pytest.raises(UserError, match="does not match its config"):
        search(f"teacher={config.parent}")


def test_the_model_zoo_fetches_a_teacher(search, tmp_path, monkeypatch):
    run = search("generations=0")
    exports.export(run, run.choose(), tmp_path / "model")
    pack_model(tmp_path / "model", tmp_path / "served/model.zip")
    monkeypatch.setattr(
        downloader, "ModelDownloader", partial(downloader.ModelDownloader, tmp_path)
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        name = f"http://127.0.0.1:{server.server_port}/model.zip"
        taught = search(f"teacher={name}", "generations=0", exp="taught")
        server.shutdown()
    assert taught.results()["original"].outcome.dev_loss == run.choose().outcome.dev_loss
