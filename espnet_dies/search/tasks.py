"""The calls that workers run. Each imports torch only there, so the coordinator stays light."""

from pathlib import Path

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.files import Tree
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


def fit_to_data(config: Tree, train: DataSet, valid: DataSet, base: Path, cache: Path) -> Tree:
    from espnet_dies.asr import training_config

    return training_config.fit_to_data(config, train, valid, base, cache)


def import_model(name: str, folder: Path) -> Tree:
    from espnet_dies.asr import pretrained

    return pretrained.import_model(name, folder)


def recognise(folder: Path, data: DataSet, decoding: Decoding, cache: Path) -> dict[str, str]:
    from espnet_dies.asr import evaluate

    return evaluate.recognise(folder, data, decoding, cache)


def export_model(folder: Path, out: Path, decoding: Decoding, card: Tree) -> None:
    from espnet_dies.asr import export

    export.export_model(folder, out, decoding, card)
