"""A data directory to adapt to, which may lack `utt2spk` and some or all of `text`."""

from dataclasses import replace
from pathlib import Path

from espnet_dies.corpus.data_dir import (
    DataSet,
    Utterance,
    read_data_dir,
    read_table,
)
from espnet_dies.files import read_yaml
from espnet_dies.inputs import takes_features
from espnet_dies.search.job import CONFIG

EVERYONE = "all"


def speaker_of(utterance: Utterance) -> str:
    """Without `utt2spk`, all the audio is one speaker's."""
    return utterance.speaker or EVERYONE


def wants_features(model: Path) -> bool:
    return takes_features(read_yaml(model / CONFIG))


def read_recordings(folder: Path, features: bool = False) -> tuple[DataSet, dict[str, str]]:
    """The utterances, without their text, and apart from them the references that exist."""
    data, given = (
        read_data_dir(folder, features, transcribed=False),
        read_table(folder / "text", []),
    )
    references = {key: text for key, text in data.texts.items() if key in given}
    untranscribed = tuple(replace(u, text="") for u in data.utterances)
    return replace(data, utterances=untranscribed), references
