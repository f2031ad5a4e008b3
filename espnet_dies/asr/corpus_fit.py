"""Completing a training config from the corpus: sample rate, tokens and statistics."""

import io
from pathlib import Path

import sentencepiece

from espnet_dies.asr.features import cached_features, write_statistics
from espnet_dies.asr.frontend import build_frontend
from espnet_dies.asr.model import SIDE_FILES, STATS, count_parameters, resolve, side_files
from espnet_dies.asr.tokens import Tokens
from espnet_dies.corpus.audio import native_rate
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.errors import UserError, reason
from espnet_dies.files import Tree, read_text, user_path, write, write_json
from espnet_dies.inputs import is_pretrained
from espnet_dies.search.config import SearchConfig
from espnet_dies.search.job import FRONTEND_SIZE
from espnet_dies.trees import with_values

MAX_UNKNOWN_IN_DEV = 0.5


def _fit_input(config: Tree, train: DataSet, base: Path) -> Tree:
    if train.width:
        return config | {"input_size": config["input_size"] or train.width}
    if is_pretrained(config):
        write_json(base / FRONTEND_SIZE, {"params": count_parameters(build_frontend(config))})
    elif (train.folder / "feats_type").exists() and "fs" not in config["frontend_conf"]:
        # asr.sh dumps the audio at its --fs, and gives that to the front end past the config.
        return with_values(config, {"frontend_conf.fs": native_rate(train.utterances[0].source)})
    return config


def _train_bpe(train: DataSet, size: int, mode: str) -> bytes:
    """With asr.sh's settings."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(train.texts.values()),
            model_writer=model,
            vocab_size=size,
            model_type=mode,
            character_coverage=1.0,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        said = reason(error).rpartition("] ")[2]
        raise UserError(f"nbpe: {size} does not suit {train.folder} ({said}); change it") from None
    return model.getvalue()


def _fit_tokens(config: Tree, search: SearchConfig, train: DataSet, base: Path) -> Tree:
    if search.nbpe:
        if config["bpemodel"] or config["token_list"]:
            raise UserError("nbpe: the model's tokens are given already; remove nbpe, or them")
        write(base / SIDE_FILES["bpemodel"], _train_bpe(train, search.nbpe, search.bpemode))
        config = config | {"token_type": "bpe", "bpemodel": SIDE_FILES["bpemodel"]}
    if config["token_type"] == "bpe" and not config["bpemodel"]:
        raise UserError("token_type: bpe needs its pieces; give nbpe=COUNT or asr.bpemodel=FILE")
    if isinstance(listed := config["token_list"], str):
        # Other kinds of white space can be tokens.
        lines = (line.strip(" \t") for line in read_text(user_path(listed)).split("\n"))
        listed = list(filter(None, lines))
    try:
        tokens = Tokens(resolve(config | {"token_list": listed}, base))
        return config | {"token_list": listed or tokens.list_for(train.texts.values())}
    except (RuntimeError, OSError) as error:
        raise UserError(f"token_list, bpemodel: {reason(error)}; give asr.sh's files") from None


def fit_to_data(
    config: Tree, search: SearchConfig, train: DataSet, valid: DataSet, base: Path, cache: Path
) -> Tree:
    """Cache the features; put the tokens in the config, and the files that it names in `base`."""
    for key, name in side_files(config).items():
        if not (base / SIDE_FILES[key]).exists():
            if not user_path(name).is_file():
                raise UserError(f"{key}: {name}: no such file; check the path")
            write(base / SIDE_FILES[key], user_path(name).read_bytes())
        config = with_values(config, {key: SIDE_FILES[key]})
    config = _fit_tokens(_fit_input(config, train, base), search, train, base)
    tokens = Tokens(resolve(config, base))
    tokens.check_coverage(train.texts.values(), train.folder)
    tokens.check_coverage(valid.texts.values(), valid.folder, MAX_UNKNOWN_IN_DEV)
    features = cached_features(search.searched(train), config, cache)
    cached_features(valid, config, cache)
    if config["normalize"] == "global_mvn" and STATS not in side_files(config):
        write_statistics(features, base / SIDE_FILES[STATS])
        config = with_values(config, {STATS: SIDE_FILES[STATS]})
    return config
