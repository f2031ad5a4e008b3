import shutil
import unicodedata

import numpy as np
import pytest
import soundfile

from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.errors import UserError


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my data"
    folder.mkdir()
    for n, key in enumerate("abc"):
        noise = np.random.default_rng(n).uniform(-0.5, 0.5, 16000)
        soundfile.write(folder / f"{key} 音.wav", noise, 16000)
    (folder / "wav.scp").write_text("".join(f"{k} {folder}/{k} 音.wav\n" for k in "abc"))
    (folder / "text").write_text("a こんにちは 世界\nb café au lait\nc да\n")
    (folder / "utt2spk").write_text("a x\nb x\nc y\n")
    return folder


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


def problems(folder):
    with pytest.raises(UserError) as caught:
        read_data_dir(folder)
    return str(caught.value)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "".join(f"\ufeff{line}\n" for line in text.splitlines()),
        lambda text: "".join(line.replace(" ", "\t", 1) + " \t\n\n" for line in text.splitlines()),
        lambda text: "\n".join(text.splitlines()[::-1]),
        lambda text: text.replace("é", unicodedata.normalize("NFD", "é")).replace("u l", "u\xa0 l"),
    ],
)
def test_files_as_people_save_them(folder, change):
    clean = read_data_dir(folder)
    for name in ("wav.scp", "text", "utt2spk"):
        edit(folder / name, change)
    assert read_data_dir(folder) == clean
    assert clean.texts == {"a": "こんにちは 世界", "b": "café au lait", "c": "да"}


def test_the_fingerprint_follows_the_sound_and_the_text_but_not_the_place(folder, tmp_path):
    before = read_data_dir(folder).fingerprint
    shutil.copy(folder / "a 音.wav", tmp_path / "moved.wav")
    edit(
        folder / "wav.scp", lambda t: t.replace(f"{folder}/a 音.wav", f"cat {tmp_path}/moved.wav |")
    )
    assert read_data_dir(folder).fingerprint == before
    soundfile.write(tmp_path / "moved.wav", np.zeros(16000), 16000)
    changed = read_data_dir(folder).fingerprint
    edit(folder / "text", lambda text: text.replace("да", "нет"))
    assert len({before, changed, read_data_dir(folder).fingerprint}) == 3


def test_every_problem_is_listed_at_once(folder):
    (folder / "a 音.wav").unlink()
    (folder / "b 音.wav").write_bytes(b"")
    edit(folder / "wav.scp", lambda text: text + "d false | cat |\ne\n")
    edit(folder / "text", lambda text: text + "c again\nz stray\n")
    said = problems(folder)
    for part in (
        f"a: {folder}/a 音.wav: No such file",
        f"b: {folder}/b 音.wav: empty",
        "d: 'false | cat' failed with status 1",
        "wav.scp:5: 'e' has no audio file",
        "text:4: 'c' is listed twice",
        "text: lacks 2 of the ids in wav.scp (d, e)",
        "wav.scp: lacks 1 of the ids in text (z)",
    ):
        assert part in said


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_refused(folder, encoding):
    (folder / "text").write_bytes("a x\nb café\nc y\n".encode(encoding))
    assert "UTF-8" in problems(folder)


def test_segments(folder):
    (folder / "utt2spk").unlink()
    (folder / "segments").write_text("u a 0.25 0.75\nv a 0.75 -1\n")
    (folder / "text").write_text("u one\nv two\n")
    assert [u.seconds for u in read_data_dir(folder).utterances] == [0.5, 0.25]
    (folder / "segments").write_text("u a 0 9\nv a 0,5 1\nw q 0 1\n")
    said = problems(folder)
    assert (
        "ends at 1.00 s" in said and "'a 0,5 1' is not" in said and "'q' is not in wav.scp" in said
    )
