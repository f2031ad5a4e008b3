"""Reading a search config, its `key=value` overrides and the two ESPnet configs it names."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from espnet_dies.errors import UserError, refuse, suggest
from espnet_dies.files import Tree, parse_yaml, read_yaml, user_path
from espnet_dies.recipe import PRESETS
from espnet_dies.search.config import NOT_RECORDED, SearchConfig
from espnet_dies.settings import Decoding
from espnet_dies.trees import merged, with_values
from espnet_dies.validation import key_and_text, validate

TEXT_KEYS = ("asr_config", "decode_config", "teacher", "parent", "lm")
MOST_EXTENSIONS = 20


@dataclass(frozen=True)
class Request:
    source: Path
    config: SearchConfig
    asr: Tree  # The training config as written, without the `asr.` overrides.
    decoding: Decoding

    def identity(self) -> Tree:
        """All that a resumed search must share with the original."""
        return self.config.model_dump(mode="json", exclude=NOT_RECORDED) | {
            "gene_order": list(self.config.genes),
            "asr_config": self.asr,
            "decode": self.decoding.model_dump(),
        }


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A file beside the config that names it, in the working directory, or among the presets."""
    path = user_path(name)
    places = [beside / path, path]
    if path.parent in (Path(), Path("conf")):
        places += [PRESETS / path.name, PRESETS / f"{path.name}.yaml"]
    if found := next((place for place in places if place.is_file()), None):
        return found
    raise UserError(
        f"{name}: no such file or preset; {suggest(path.name, (p.name for p in PRESETS.iterdir()))}"
    )


def split_overrides(words: str) -> list[str]:
    """Split as a shell would, expanding nothing. A list such as [1, 2] may keep its spaces."""
    try:
        parts = shlex.split(words)
    except ValueError as error:
        raise UserError(f"'{words}': {str(error).lower()}; balance the quotes") from None
    overrides: list[str] = []
    for part in parts:
        if overrides and sum(map(overrides[-1].count, "[{")) > sum(map(overrides[-1].count, "]}")):
            overrides[-1] += f" {part}"
        else:
            overrides.append(part)
    return overrides


def as_override(item: tuple[str, Any]) -> str:
    key, value = item
    is_text = key in TEXT_KEYS and value is not None
    return f"{key}={value if is_text else json.dumps(value, default=str, ensure_ascii=False)}"


def _override(tree: Tree, override: str) -> Tree:
    key, text = key_and_text(override, "generations=5")
    value = text if key in TEXT_KEYS and text != "null" else parse_yaml(text, override)
    values = {key: value}
    if match := re.fullmatch(r"(finish(?:\.relay)?\.values)\.(.+)", key):
        kept: Any = tree
        for part in match[1].split("."):
            kept = kept.get(part) or {}
        values = {match[1]: kept | {match[2]: value}}  # The rest of the key is a path, kept whole.
    genes = tree.get("genes")
    for name, gene in genes.items() if isinstance(genes, dict) else ():
        if isinstance(gene, dict) and gene.get("path") == key.removeprefix("asr."):
            values[f"genes.{name}.init"] = None  # It then starts from the overridden value.
    return with_values(tree, values)


def _read_extended(source: Path, depth: int = 0) -> Tree:
    """A config on top of the one that it `extends`."""
    tree = read_yaml(source)
    if (name := tree.pop("extends", None)) is None:
        return tree
    if depth > MOST_EXTENSIONS:
        raise UserError(f"{source}: extends: goes round in a circle; rename the file or the key")
    base = find_config(str(name), source.parent)
    if base.samefile(source):  # A user's search.yaml may extend the preset of that name.
        base = find_config(PRESETS / base.name)
    inherited = _read_extended(base, depth + 1)
    for key in ("asr_config", "decode_config"):
        if key in inherited.keys() - tree.keys():
            inherited[key] = str(find_config(str(inherited[key]), base.parent))
    return merged(inherited, tree)


def read_request(name: str | Path, overrides: Sequence[str] = ()) -> Request:
    source = find_config(name)
    tree = _read_extended(source)
    for override in overrides:
        tree = _override(tree, override)
    problems: list[str] = []
    try:
        config = validate(SearchConfig, tree, source)
    except UserError as error:
        problems += error.problems
    try:
        path = find_config(str(tree.get("decode_config", "decode_asr.yaml")), source.parent)
        changes = tree["decode"] if isinstance(tree.get("decode"), dict) else {}
        decoding = validate(Decoding, read_yaml(path) | changes, path, "decode.")
    except UserError as error:
        problems += error.problems
    refuse(problems)
    if config.lm and not decoding.lm_weight:
        raise UserError(f"{source}: lm: has no weight; add one, such as decode.lm_weight=0.3")
    asr = read_yaml(find_config(config.asr_config, source.parent))
    return Request(source, config, asr, decoding)
