"""Searches on data that is not prepared as our recipe prepares AN4."""

import shutil
import subprocess
import sys

import kaldiio
import numpy as np
import pytest
import sentencepiece
import soundfile
import soxr
import torch
from espnet2.bin.asr_inference import Speech2Text
from espnet2.tasks.lm import LMTask
from support import ROOT, rows, stock_model

from espnet_dies import api
from espnet_dies.asr.packing import pack_model
from espnet_dies.asr.recogniser import Recogniser
from espnet_dies.corpus.data_dir import read_data_dir, read_table, write_table
from espnet_dies.errors import UserError
from espnet_dies.files import read_json, read_yaml, write_json, write_yaml
from espnet_dies.recipe import PRESETS
from espnet_dies.report.page import write_report
from espnet_dies.search.job import RESULT
from espnet_dies.search.site import Machines
from espnet_dies.search.summary import summarise
from espnet_dies.search.testing import decode_shortlist

SETS = ("train_nodev", "train_dev", "test")
SHORT = ("generations=1", "asr.max_epoch=2", "inherit.epochs=1", "finish.epochs=1")


def audio_of(folder):
    listed = read_table(folder / "wav.scp", [])
    return {key: soundfile.read(path, dtype="float32")[0] for key, path in listed.items()}


def copy_texts(mini, data):
    for name in SETS:
        write_table(data / name / "text", read_table(mini / name / "text", []))
    return data


def heard_by(stock, inputs):
    return {key: " ".join(stock(x)[0][0].split()) for key, x in inputs.items()}


@pytest.fixture
def dumped(mini, tmp_path):
    """Compressed archives of 23 features a frame, with no audio and no speakers."""
    data = copy_texts(mini, tmp_path / "fbank")
    for name in SETS:
        frames = {
            k: x[: len(x) // 160 * 160].reshape(-1, 160) for k, x in audio_of(mini / name).items()
        }
        spectra = {k: np.log(np.abs(np.fft.rfft(x))[:, :23] + 1e-3) for k, x in frames.items()}
        ark, scp = (str(data / name / file) for file in ("feats.ark", "feats.scp"))
        kaldiio.save_ark(ark, spectra, scp=scp, compression_method=2)
    return data


def test_dumped_features_give_a_model_that_stock_feeds_features(search, dumped, mini, tmp_path):
    run = search(*SHORT, "asr.normalize=global_mvn", "asr.batch_type=folded", data=dumped)
    assert {row["status"] for row in rows(run.path)} == {"ok"}
    decode_shortlist(run, [dumped / "test"], Machines())
    ours = read_table(run.folder(run.choose().id) / "decode_test/text", [])
    features = dict(kaldiio.load_scp(str(dumped / "test/feats.scp")))
    assert heard_by(stock_model(run.chosen), features) == ours
    assert Recogniser(run.chosen).recognise(read_data_dir(dumped / "test")) == ours
    with pytest.raises(UserError, match="takes dumped features"):
        Recogniser(run.chosen).transcribe(next((mini / "test/wav").iterdir()))
    shrunk = search(
        f"parent={run.chosen}", *SHORT, "genes={}", "generations=0", data=dumped, exp="2"
    )
    assert shrunk.results()["original"].error == run.choose().error


def test_wrong_features_are_refused_by_name(search, dumped, mini):
    with pytest.raises(UserError, match=r"width 23; give this model features of width 83"):
        search("asr.input_size=83", data=dumped)
    shutil.rmtree(dumped / "train_dev")
    shutil.copytree(mini / "train_dev", dumped / "train_dev")
    with pytest.raises(UserError, match=r"train_dev/feats\.scp"):
        search(data=dumped)
    archive = dumped / "test/feats.ark"
    archive.write_bytes(archive.read_bytes()[:-500])
    with pytest.raises(UserError, match=r"mmxg-cen8-b: .* dump the set again"):
        read_data_dir(dumped / "test")


def test_a_dump_in_another_script_and_rate_with_bpe(search, mini, tmp_path):
    data, greek = (
        tmp_path / "dump",
        str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "αβγδεζηθικλμνξοπρστυφχψωжя"),
    )
    for name in SETS:
        texts = read_table(mini / name / "text", [])
        write_table(data / name / "text", {k: text.translate(greek) for k, text in texts.items()})
        (data / name / "feats_type").write_text("raw\n")
        slow = {k: (soxr.resample(x, 16000, 8000), 8000) for k, x in audio_of(mini / name).items()}
        ark, scp = (str(data / name / file) for file in ("data_wav.ark", "wav.scp"))
        kaldiio.save_ark(
            ark, slow, scp=scp, write_function="soundfile", write_kwargs={"format": "flac"}
        )
    asr = read_yaml(PRESETS / "train_asr_small.yaml")
    write_yaml(own := tmp_path / "own.yaml", asr | {"frontend_conf": {"n_fft": 256, "n_mels": 20}})
    with pytest.raises(UserError, match=r"nbpe: 5000 does not suit .*<= \d+"):
        search("nbpe=5000", data=data)

    run = search(*SHORT, f"asr_config={own}", "nbpe=24", "bpemode=bpe", data=data)
    api.export(run.path, out := tmp_path / "out")
    config = read_yaml(out / "config.yaml")
    assert config["frontend_conf"]["fs"] == 8000 and config["token_type"] == "bpe"
    assert sentencepiece.SentencePieceProcessor(str(out / "bpe.model")).vocab_size() == 24
    pack_model(out, tmp_path / "out.zip")
    stock = Speech2Text.from_pretrained(str(tmp_path / "out.zip"), **read_yaml(out / "decode.yaml"))
    audio = {k: x for k, (_, x) in kaldiio.load_scp(str(data / "train_dev/wav.scp")).items()}
    assert heard_by(stock, audio) == read_table(run.folder(run.choose().id) / "dev.hyp", [])


def test_a_piped_recording_is_made_once_for_all_its_segments(mini, tmp_path):
    path = next((mini / "test/wav").iterdir())
    write_table(tmp_path / "wav.scp", {"r": f"echo >>{tmp_path}/runs; cat {path} |"})
    write_table(tmp_path / "segments", {f"u{n}": f"r {n / 4} {n / 4 + 0.5}" for n in range(5)})
    write_table(tmp_path / "text", {f"u{n}": "A" for n in range(5)})
    assert len({u.digest for u in read_data_dir(tmp_path).utterances}) == 5
    assert (tmp_path / "runs").read_text() == "\n"


def test_only_the_finalists_train_on_more_than_the_subset(search, mini):
    run = search("subset=50%", "finish={}", "generations=1", "asr.batch_size=1")
    steps = {
        result.individual.kind: config["scheduler_conf"]["total_steps"] / config["max_epoch"]
        for name, result in run.results().items()
        if (config := read_yaml(run.folder(name) / "config.yaml"))
    }
    assert steps == {"initial": 2, "child": 2, "finalist": 4}
    whole = read_data_dir(mini / "train_nodev")
    assert whole.subset(1).texts.keys() < whole.subset(3).texts.keys()


def test_wer_as_the_objective(search, tmp_path):
    run = search(*SHORT, "objective.metric=wer", "objective.gamma2=0")
    assert all(float(row["fitness"]) == float(row["dev_wer"]) for row in rows(run.path))
    assert any(row["dev_cer"] != row["dev_wer"] for row in rows(run.path))
    path = run.folder("g00-00") / RESULT
    write_json(path, read_json(path) | {"dev_cer": 999, "dev_wer": 1})
    assert run.choose().id == "g00-00"
    assert "Best dev WER" in write_report([run.path], tmp_path / "report", False).read_text()


def _write_language_model(folder, tokens):
    """As lm_train leaves one, with random weights that are large enough to be heard."""
    options = LMTask.get_parser().parse_args(["--lm_conf", "unit=8", "--token_type", "char"])
    options.token_list = tokens
    model = LMTask.build_model(options)
    model.lm.decoder.bias.data.normal_(0, 3)
    write_yaml(folder / "config.yaml", {k: v for k, v in vars(options).items() if k != "config"})
    torch.save(model.state_dict(), folder / "valid.loss.ave.pth")
    return folder


def test_a_language_model_joins_a_finished_search_for_its_final_scoring(search, mini, tmp_path):
    decode_shortlist(run := search("generations=0"), [mini / "test"], Machines())
    before, text = rows(run.path), run.folder("g00-00") / "decode_test/text"
    alone, tokens = read_table(text, []), read_yaml(run.base / "config.yaml")["token_list"]
    lm = _write_language_model(tmp_path / "lm", tokens)
    with pytest.raises(UserError, match=r"decode\.lm_weight"):
        search("generations=0", f"lm={lm}")
    with pytest.raises(UserError, match="other tokens"):
        other = _write_language_model(tmp_path / "other", tokens[1:])
        search("generations=0", f"lm={other}", "decode.lm_weight=1")

    search("generations=0", f"lm={lm}", "decode.lm_weight=1")
    decode_shortlist(run, [mini / "test"], Machines())
    assert rows(run.path) == before and (fused := read_table(text, [])) != alone
    assert "with the language model" in summarise(run)
    pack_model(run.chosen, archive := tmp_path / "fused.zip")
    stock = Speech2Text.from_pretrained(str(archive), **read_yaml(run.chosen / "decode.yaml"))
    assert heard_by(stock, audio_of(mini / "test")) == fused
    assert Recogniser(run.chosen).recognise(read_data_dir(mini / "test")) == fused


def test_a_frozen_front_end_is_run_once_and_counted_apart(search, mini, tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
    encoder = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes))
    encoder.save_pretrained(hub := tmp_path / "wav2vec2")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(hub)
    asr = read_yaml(PRESETS / "train_asr_small.yaml")
    asr |= {"frontend": "huggingface", "frontend_conf": {"model": str(hub)}}
    write_yaml(own := tmp_path / "own.yaml", asr)
    with pytest.raises(UserError, match=r"freeze_param: \[frontend\]"):
        search(f"asr_config={own}")

    calls, forward = [], transformers.Wav2Vec2Model.forward
    counting = lambda *given, **named: calls.append(1) or forward(*given, **named)  # noqa: E731
    monkeypatch.setattr(transformers.Wav2Vec2Model, "forward", counting)
    run = search(*SHORT, f"asr_config={own}", "asr.freeze_param=[frontend.encoder]")
    assert len(calls) == 5  # The training and dev utterances.
    frozen = sum(weight.numel() for weight in encoder.parameters())
    assert f"frozen front end of {frozen:,}" in summarise(run)
    api.export(run.path, out := tmp_path / "out")
    stock, chosen = stock_model(out), run.choose()
    assert sum(w.numel() for w in stock.asr_model.parameters()) == chosen.outcome.params + frozen
    assert heard_by(stock, audio_of(mini / "train_dev")) == read_table(
        run.folder(chosen.id) / "dev.hyp", []
    )
    again = search(f"parent={out}", "genes={}", "generations=0", "asr={max_epoch: 1}", exp="again")
    original = again.results()["original"].outcome
    assert (original.params, original.dev_loss) == (chosen.outcome.params, chosen.outcome.dev_loss)


def test_the_python_interface(search, mini, tmp_path):
    sets = {"train": mini / "train_nodev", "valid": mini / "train_dev", "exp": tmp_path / "exp"}
    changes = {"generations": 1, "finish.sizes": ["9k"], "asr.optim_conf.lr": 1e-5, "teacher": None}
    table = api.search("search_mini", **sets, overrides=changes)
    assert table["dev_cer"].to_dict() == {r["id"]: float(r["dev_cer"]) for r in rows(sets["exp"])}
    assert table.loc["g01-final0", "params"] <= 9000
    decode_shortlist(api.RunDirectory(sets["exp"]), [mini / "test"], Machines())
    assert api.results(sets["exp"]).loc["g00-00", "test_cer"] > 0
    with pytest.raises(api.UserError, match="did you mean 'population'"):
        api.search("search_mini", **sets, overrides={"populaton": 3})


def test_the_example_finds_a_filter_without_torch():
    check = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__'); "
    check += "assert 'torch' not in sys.modules"
    example = ROOT / "examples/filter_design.py"
    said = subprocess.check_output([sys.executable, "-c", check, example], text=True)
    # Its first filter passes the stop band whole, at a cost above 1.
    assert float(said.split()[1]) < 0.1 and len(example.read_text().splitlines()) < 40


def test_a_run_of_format_1_goes_on_as_it_began(search):
    plain = "training.refit=false"
    run = search("generations=0", plain)
    manifest = read_json(run.manifest_file)
    saved = manifest["search"]
    for section, keys in (
        (manifest, ["lm"]),
        (saved, ["subset", "nbpe", "bpemode", "lm"]),
        (saved["objective"], ["metric"]),
        (saved["training"], ["refit"]),
        (saved["finish"], ["relay"]),
        (saved["asr_config"]["frontend_conf"], ["fs"]),
    ):
        for key in keys:
            del section[key]
    write_json(run.manifest_file, manifest | {"format": 1})
    assert run.choose().id == "g00-00"
    search("generations=0")
    resumed = search("generations=1")
    assert rows(resumed.path) == rows(search("generations=1", plain, exp="new").path)
