"""What users do with a finished model, on real speech."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from espnet2.bin.asr_inference import Speech2Text
from espnet_model_zoo.downloader import ModelDownloader
from support import dies, stock_transcripts, succeed

from espnet_dies.asr.packing import pack_model
from espnet_dies.asr.recogniser import Recogniser
from espnet_dies.corpus.data_dir import read_data_dir, read_table
from espnet_dies.corpus.scoring import error_rates


@pytest.fixture(scope="module")
def dev(an4):
    return read_data_dir(an4 / "train_dev")


@pytest.fixture(scope="module")
def searched(learnt):
    """The hypotheses that the search itself made, before the export."""
    return read_table(learnt.parent / "exp/individuals/g00-00/dev.hyp", [])


def test_stock_loads_a_moved_export_and_gives_our_hypotheses(learnt, dev, searched, tmp_path):
    moved = shutil.copytree(learnt, tmp_path / "else where")
    some = dev.utterances[::5]
    assert error_rates(dev.texts, searched).cer < 45
    assert stock_transcripts(moved, [u.source.place for u in some]) == [
        searched[u.id] for u in some
    ]
    assert "/" not in (moved / "config.yaml").read_text().replace("<sos/eos>", "").replace(
        "://", ""
    )


def test_score_repeats_the_searchs_figure(learnt, dev):
    with (learnt.parent / "exp/results.csv").open() as table:
        expected = float(next(csv.DictReader(table))["dev_cer"])
    lines = succeed("score", learnt, "--data", dev.folder).splitlines()
    assert len(lines) == 102 and lines[-1] == f"CER {expected:.2f}"


def test_transcribe_reports_a_bad_file_and_does_the_rest(learnt, dev, searched, tmp_path):
    one = dev.utterances[3]
    (tmp_path / "bad.wav").write_text("not audio")
    soundfile.write(tmp_path / "click.wav", np.zeros(5), 16000)
    paths = [tmp_path / "bad.wav", one.source.place, tmp_path / "gone.mp3", tmp_path / "click.wav"]
    done = dies("transcribe", learnt, *paths)
    assert done.returncode == 1 and "bad.wav" in done.stderr and "gone.mp3" in done.stderr
    first, second = done.stdout.splitlines()
    assert first == f"{one.source.place}\t{searched[one.id]}"
    assert second.startswith(f"{paths[3]}\t")


def test_a_long_stereo_recording_at_another_rate(learnt, dev, searched, tmp_path):
    some = dev.utterances[:40]
    sound = np.concatenate([soundfile.read(u.source.place)[0] for u in some])
    stereo = np.tile(soxr.resample(sound, 16000, 44100)[:, None], 2)
    soundfile.write(tmp_path / "long.flac", stereo, 44100, "PCM_24")
    heard = Recogniser(learnt).transcribe(tmp_path / "long.flac")
    whole = error_rates({"": " ".join(u.text for u in some)}, {"": heard})
    assert whole.cer < error_rates({u.id: u.text for u in some}, searched).cer + 15


@pytest.mark.filterwarnings("ignore:Expanding a local model")
def test_the_model_zoo_unpacks_a_packed_model(learnt, dev, searched, tmp_path):
    pack_model(learnt, tmp_path / "model.zip")
    files = ModelDownloader(tmp_path / "zoo").download_and_unpack(str(tmp_path / "model.zip"))
    card = (Path(files["asr_model_file"]).parent / "README.md").read_text()
    assert f"| dev | {error_rates(dev.texts, searched).cer:.2f}" in card and "| 848" in card
    one = dev.utterances[3]
    heard = Speech2Text(**files, beam_size=10)(soundfile.read(one.source.place)[0])[0][0]
    assert heard.split() == searched[one.id].split()
