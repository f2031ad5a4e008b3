"""Beam search over a data set, from audio files to text, beside stock's `Speech2Text`."""

import time
from pathlib import Path

from benchmarks.isolation import isolated
from espnet_dies.corpus.audio import read_audio
from espnet_dies.corpus.data_dir import DataSet, read_data_dir
from espnet_dies.corpus.scoring import error_rates
from espnet_dies.files import read_yaml
from espnet_dies.search.job import CONFIG, DECODING, WEIGHTS
from espnet_dies.tables import Table

type Timed = tuple[float, dict[str, str]]


def ours(model: Path, data: DataSet) -> Timed:
    from espnet_dies.asr.recogniser import Recogniser

    recogniser = Recogniser(model)
    recogniser.recognise(DataSet(data.folder, data.utterances[:1]))
    started = time.perf_counter()
    texts = recogniser.recognise(data)
    return time.perf_counter() - started, texts


def stock(model: Path, data: DataSet) -> Timed:
    from espnet2.bin.asr_inference import Speech2Text

    speech2text = Speech2Text(model / CONFIG, model / WEIGHTS, **read_yaml(model / DECODING))
    speech2text(read_audio(data.utterances[0].source, 16000))
    started = time.perf_counter()
    texts = {u.id: speech2text(read_audio(u.source, 16000))[0][0] for u in data.utterances}
    return time.perf_counter() - started, {key: " ".join(t.split()) for key, t in texts.items()}


def against_stock(model: Path, folder: Path) -> Table:
    data = read_data_dir(folder)
    runs = {
        "stock": isolated(stock, model, data, tuned=False),
        "stock, tuned": isolated(stock, model, data),
        "ours": isolated(ours, model, data, tuned=False),
    }
    (baseline, expected), _ = runs["stock"]
    table = [["decoder", "seconds", "× stock", "as stock's", "CER", "peak GiB"]]
    for name, ((seconds, texts), peak) in runs.items():
        same = f"{sum(texts[key] == text for key, text in expected.items())} of {len(texts)}"
        cer = f"{error_rates(data.texts, texts).cer:.2f}"
        table.append(
            [name, f"{seconds:.2f}", f"{baseline / seconds:.1f}", same, cer, f"{peak:.2f}"]
        )
    return table
