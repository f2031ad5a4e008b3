"""Reading a search config, its `key=value` overrides and the two ESPnet configs it names."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from espnet_dies.errors import UserError, refuse, suggest
from espnet_dies.files import Tree, parse_yaml, read_yaml, user_path
from espnet_dies.recipe import PRESETS
from espnet_dies.search.config import SearchConfig
from espnet_dies.settings import Decoding
from espnet_dies.trees import with_values
from espnet_dies.validation import validate

TEXT_KEYS = ("asr_config", "decode_config", "teacher", "parent")


@dataclass(frozen=True)
class Request:
    source: Path
    config: SearchConfig
    asr: Tree  # The training config as written, without the `asr.` overrides.
    decoding: Decoding

    def identity(self) -> Tree:
        """All that a resumed search must share with the original."""
        free = {"generations", "time_limit", "asr_config", "decode_config", "decode"}
        return self.config.model_dump(mode="json", exclude=free) | {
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


def _override(tree: Tree, override: str) -> Tree:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise UserError(f"'{override}': an override is written key=value, such as generations=5")
    value = text if key in TEXT_KEYS and text != "null" else parse_yaml(text, override)
    values = {key: value}
    if key.startswith("finish.values."):  # The rest of the key is a path, kept whole.
        kept = (tree.get("finish") or {}).get("values") or {}
        values = {"finish.values": kept | {key.removeprefix("finish.values."): value}}
    genes = tree.get("genes")
    for name, gene in genes.items() if isinstance(genes, dict) else ():
        if isinstance(gene, dict) and gene.get("path") == key.removeprefix("asr."):
            values[f"genes.{name}.init"] = None  # It then starts from the overridden value.
    return with_values(tree, values)


def read_request(name: str | Path, overrides: Sequence[str] = ()) -> Request:
    source = find_config(name)
    tree = read_yaml(source)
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
    asr = read_yaml(find_config(config.asr_config, source.parent))
    return Request(source, config, asr, decoding)
