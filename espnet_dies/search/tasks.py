"""The calls that workers run. Each imports torch only there, so the coordinator stays light."""

from pathlib import Path

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.files import Tree
from espnet_dies.search.config import SearchConfig
from espnet_dies.search.job import Job, Outcome
from espnet_dies.settings import Decoding


def evaluate(job: Job) -> Outcome:
    from espnet_dies.asr import evaluate

    return evaluate.evaluate(job)


def epoch_seconds(job: Job) -> float:
    from espnet_dies.asr import evaluate

    return evaluate.epoch_seconds(job)


def size_of(config: Tree) -> int:
    from espnet_dies.asr import model

    return model.size_of(config)


def check_config(config: Tree, source: str, gpus: int) -> Tree:
    from espnet_dies.asr import training_config

    return training_config.check_config(config, source, gpus)


def fit_to_data(
    config: Tree, search: SearchConfig, train: DataSet, valid: DataSet, base: Path, cache: Path
) -> Tree:
    from espnet_dies.asr import corpus_fit

    return corpus_fit.fit_to_data(config, search, train, valid, base, cache)


def import_language_model(name: str, tokens: list[str], folder: Path) -> None:
    from espnet_dies.asr import language_model

    language_model.import_language_model(name, tokens, folder)


def import_model(name: str, folder: Path) -> Tree:
    from espnet_dies.asr import pretrained

    return pretrained.import_model(name, folder)


def recognise(
    folder: Path, data: DataSet, decoding: Decoding, cache: Path, lm_folder: Path
) -> dict[str, str]:
    from espnet_dies.asr import evaluate

    return evaluate.recognise(folder, data, decoding, cache, lm_folder)


def export_model(folder: Path, out: Path, decoding: Decoding, card: Tree, lm_folder: Path) -> None:
    from espnet_dies.asr import export

    export.export_model(folder, out, decoding, card, lm_folder)
