import os
import shutil

import numpy as np
import soundfile
import torch
from support import tiny_config

from espnet_dies.asr.features import cached_features
from espnet_dies.asr.model import build_stock
from espnet_dies.corpus.data_dir import read_data_dir


def test_the_cache_holds_stocks_features_and_notices_changes(mini, tmp_path):
    folder = shutil.copytree(mini / "train_dev", tmp_path / "data")
    (audio,) = folder.glob("wav/*.wav")
    (folder / "wav.scp").write_text(f"{audio.stem} {audio}\n")

    def assert_fresh(config):
        samples = torch.tensor(soundfile.read(audio, dtype="float32")[0])[None]
        stock, _ = build_stock(config).frontend(samples, torch.tensor([samples.size(1)]))
        assert np.array_equal(cached_features(read_data_dir(folder), config, tmp_path)[0], stock[0])

    assert_fresh(tiny_config())
    assert_fresh(tiny_config(**{"frontend_conf.fmax": 4000}))
    before = audio.stat()
    soundfile.write(audio, soundfile.read(audio)[0][::-1], 16000)
    os.utime(audio, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_fresh(tiny_config())
    for path in tmp_path.glob("*.f32"):
        path.write_bytes(path.read_bytes()[:-4])
    assert_fresh(tiny_config())
