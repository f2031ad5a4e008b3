"""A data directory to adapt to, which may lack `utt2spk` and some or all of `text`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from espnet_dies.corpus.data_dir import (
    FEATURES,
    DataSet,
    Utterance,
    read_data_dir,
    read_listing,
    read_table,
    write_table,
)
from espnet_dies.errors import UserError, refuse
from espnet_dies.files import read_yaml
from espnet_dies.inputs import takes_features
from espnet_dies.search.job import CONFIG

EVERYONE = "all"
UNTRANSCRIBED = "?"


def speaker_of(utterance: Utterance) -> str:
    """Without `utt2spk`, all the audio is one speaker's."""
    return utterance.speaker or EVERYONE


def wants_features(model: Path) -> bool:
    return takes_features(read_yaml(model / CONFIG))


def read_recordings(folder: Path, features: bool = False) -> tuple[DataSet, dict[str, str]]:
    """The utterances, without their text, and apart from them the references that exist."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder; give a data directory with wav.scp and utt2spk")
    problems: list[str] = []
    has_text = (folder / "text").exists() and (folder / "text").stat().st_size
    given = read_table(folder / "text", problems) if has_text else {}
    refuse(problems)
    if not (texts := dict.fromkeys(read_listing(folder, problems, features)[1], UNTRANSCRIBED)):
        raise UserError(problems[0])
    with tempfile.TemporaryDirectory() as scratch:  # `read_data_dir` insists on a whole `text`.
        for name in ("wav.scp", FEATURES, "segments", "utt2spk"):
            Path(scratch, name).symlink_to(folder.absolute() / name)
        write_table(
            Path(scratch, "text"), texts | {k: v or UNTRANSCRIBED for k, v in given.items()}
        )
        try:
            data = read_data_dir(Path(scratch), features)
        except UserError as error:
            raise UserError(*(p.replace(scratch, str(folder)) for p in error.problems)) from None
    references = {key: given[key] and text for key, text in data.texts.items() if key in given}
    untranscribed = tuple(replace(u, text="") for u in data.utterances)
    return replace(data, folder=folder, utterances=untranscribed), references
