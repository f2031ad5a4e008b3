"""What a training config's model takes in: audio at some rate, or features dumped elsewhere."""

import humanfriendly

from espnet_dies.files import Tree

DEFAULT_RATE = 16000
PRETRAINED = ("s3prl", "espnet_ssl", "whisper", "huggingface")


def is_pretrained(config: Tree) -> bool:
    return config.get("frontend") in PRETRAINED


def takes_features(config: Tree) -> bool:
    """Behind a pretrained front end, `input_size` only spares building it for each individual."""
    if is_pretrained(config):
        return False
    return bool(config.get("input_size")) or config.get("frontend", "default") in (None, "none")


def sample_rate(config: Tree) -> int:
    rate = (config.get("frontend_conf") or {}).get("fs", DEFAULT_RATE)
    return int(humanfriendly.parse_size(str(rate)))


def describe_input(config: Tree) -> str:
    if takes_features(config):
        return f"features of width {config['input_size']}"
    return f"mono audio sampled at {sample_rate(config)} Hz"
