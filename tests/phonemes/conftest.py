from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from espnet_dies.phonemes import comparison
from espnet_dies.phonemes.inventory import CLASS_OF
from espnet_dies.phonemes.timit import prepare_timit

LENGTH = 1600


def tone(phoneme, rng):
    """Each phoneme has a pitch of its own."""
    hertz = 300 * 1.17 ** list(CLASS_OF).index(phoneme)
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(LENGTH) / 16000) + rng.normal(0, 0.01, LENGTH)


@pytest.fixture(scope="session")
def make_timit():
    def make(root, case=str.upper, kind="NIST", suffix=".wav", newline="\n"):
        rng = np.random.default_rng(0)
        for place in ("train/dr1/faaa0", "train/dr1/mbbb0", "train/dr2/mccc0", "test/dr1/fddd0"):
            (folder := root / case(place)).mkdir(parents=True)
            for sentence in ("sa1", "si648", "sx37"):
                phones = ["h#", *rng.permutation(list(CLASS_OF)), "iy", "h#"]
                samples = [tone(p, rng) if p in CLASS_OF else np.zeros(LENGTH) for p in phones]
                audio = folder / case(sentence + suffix)
                pcm = (32767 * np.concatenate(samples)).astype("int16")
                soundfile.write(audio, pcm, 16000, "PCM_16", format=kind)
                lines = [f"{n * LENGTH} {(n + 1) * LENGTH} {p}\n" for n, p in enumerate(phones)]
                (folder / case(f"{sentence}.phn")).write_text("".join(lines), newline=newline)
                (folder / case(f"{sentence}.txt")).write_text("0 33600 Tones.\n")
        return root

    return make


@pytest.fixture(scope="session")
def tones(make_timit, tmp_path_factory):
    """The data directories of a small generated TIMIT."""
    folder = tmp_path_factory.mktemp("tones")
    prepare_timit(make_timit(folder / "my timit"), folder / "data")
    return folder / "data"


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(comparison, "WorkerPool", lambda *_, **__: ThreadPoolExecutor(1))
