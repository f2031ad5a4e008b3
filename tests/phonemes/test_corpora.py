import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.errors import UserError
from espnet_dies.phonemes.alignment import align
from espnet_dies.phonemes.an4 import SETS, segment_mini_an4
from espnet_dies.phonemes.segments import read_frames, read_segments
from espnet_dies.phonemes.timit import prepare_timit

EIGHTEEN = "ah aw ax ax-h uh uw dh f sh v z zh b d g p q t"


def contents(folder):
    segments = read_segments(folder)
    return segments.labels, np.concatenate(read_frames(segments.sources)).tolist()


def test_timit_gives_the_18_phonemes_and_sets_that_share_no_speaker(tones):
    sets = [read_segments(tones / name) for name in SETS]
    speakers = [{key.partition("-")[0] for key in segments.labels} for segments in sets]
    assert speakers == [{"mbbb0", "mccc0"}, {"faaa0"}, {"fddd0"}]
    assert sorted(sets[2].labels.values()) == sorted(3 * EIGHTEEN.split())
    assert (sets[2].sources["fddd0-sa1-003"].start, sets[2].sources["fddd0-sa1-003"].end) == (
        0.3,
        0.4,
    )


@pytest.mark.parametrize(
    "edition",
    [
        {"case": str.lower},
        {"kind": "WAV", "newline": "\r\n"},
        {"case": str.lower, "suffix": ".sph"},
        {"kind": "WAV", "suffix": ".wav.wav"},
    ],
)
def test_every_edition_of_timit_reads_alike(make_timit, tones, tmp_path, edition):
    root = make_timit(tmp_path / "copy/data/TIMIT", **edition)
    (next(root.glob("*/*/*")) / "._SA2.PHN").write_bytes(b"\0\5")
    prepare_timit(tmp_path / "copy", tmp_path / "data")
    assert contents(tmp_path / "data/test") == contents(tones / "test")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda test: shutil.rmtree(test.parents[1]), "holds TRAIN and TEST"),
        (lambda test: shutil.rmtree(test), "has no files such as"),
        (lambda test: (test / "SA1.WAV").unlink(), "sa1 needs both"),
        (lambda test: (test / "SA1.PHN").unlink(), "sa1 needs both"),
        (lambda test: (test / "SA1.PHN").write_text("0 9 h#\n0.1 0.2 b"), "SA1.PHN:2: expected"),
        (lambda test: (test / "SA1.PHN").write_text("0 99000 b"), "before segment fddd0-sa1-000"),
        (lambda test: (test / "SA1.WAV").write_text("x"), "SA1.WAV: empty, damaged"),
    ],
)
def test_a_damaged_timit_is_named(make_timit, tmp_path, damage, message):
    damage(make_timit(tmp_path / "timit") / "TEST/DR1/FDDD0")
    with pytest.raises(UserError, match=message):
        prepare_timit(tmp_path / "timit", tmp_path / "data")
        contents(tmp_path / "data/test")


def test_labels_may_have_capitals_and_stress_but_not_be_sentences(tones, tmp_path):
    text = shutil.copytree(tones / "test", tmp_path / "test") / "text"
    lines = [line.split() for line in text.read_text().splitlines()]
    text.write_text("".join(f"{key}\t{label.upper()}1\r\n" for key, label in lines), "utf-8-sig")
    assert read_segments(text.parent).labels == dict(lines)
    text.write_text("".join(f"{key} TWO WORDS\n" for key, _ in lines))
    with pytest.raises(UserError, match="is not one phoneme"):
        read_segments(text.parent)


def test_alignment_follows_the_dictionary_and_the_sound(tmp_path):
    segment_mini_an4(tmp_path, ThreadPoolExecutor(1))
    segments, listing = read_segments(tmp_path / "train_nodev"), tmp_path / "test/segments"
    assert "model-labelled" in segments.origin
    written = listing.stat().st_mtime_ns
    segment_mini_an4(tmp_path, ThreadPoolExecutor(1))
    assert listing.stat().st_mtime_ns == written

    frames = dict(zip(segments.sources, read_frames(segments.sources), strict=True))
    energy = {
        phoneme: np.mean([frames[k][:, 0].mean() for k in frames if segments.labels[k] == phoneme])
        for phoneme in ("ah", "f")
    }
    assert energy["ah"] > energy["f"] + 2

    words, dictionary = (
        read_data_dir(tmp_path / "words/train_nodev"),
        tmp_path / "words/etc/an4.dic",
    )
    first, second = words.utterances[:2]
    alone, (_, after) = align(dictionary, [first]), align(dictionary, [second, first])
    assert first.text == "GO" and alone == [after]
    assert [phone.label for phone in after.phones if phone.label != "sil"] == ["g", "ow"]
    dictionary.write_text("NO N OW\n")
    with pytest.raises(UserError, match="cannot pronounce 'GO'"):
        align(dictionary, [first])
