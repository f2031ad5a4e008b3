"""A study config, and the searches that it stands for."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from espnet_dies.errors import UserError, refuse
from espnet_dies.files import Tree, read_yaml
from espnet_dies.search.request import Request, as_override, find_config
from espnet_dies.search.setup import check_request
from espnet_dies.settings import Settings
from espnet_dies.validation import validate

MOST_RUNS = 1000


class StudyConfig(Settings):
    """Each arm is run at each point of the grid with each seed. Keys are as on the command line."""

    search: str
    overrides: dict[str, Any] = {}
    arms: dict[str, dict[str, Any] | None] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0], min_length=1)


@dataclass(frozen=True)
class Cell:
    name: str
    request: Request


def _variants(config: StudyConfig) -> Iterator[tuple[str, Tree]]:
    for arm, changes in (config.arms or {"": {}}).items():
        for values in product(*config.grid.values()):
            point = dict(zip(config.grid, values, strict=True))
            shown = (f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in point.items())
            name = re.sub(r"[^\w=,+.-]+", "_", ",".join(filter(None, [arm, *shown])))
            yield name.lstrip(".") or "search", (changes or {}) | point


def read_study(name: str | Path, overrides: Sequence[str], *folders: Path) -> list[Cell]:
    """Seed by seed, so that an unfinished study already compares every variant."""
    source = find_config(name)
    tree = read_yaml(source)
    if "asr_config" in tree or "extends" in tree:
        raise UserError(f"{source}: is a search config; name it in a study's, as 'search: FILE'")
    config = validate(StudyConfig, tree, source)
    count = len(config.seeds) * len(config.arms or [""]) * math.prod(map(len, config.grid.values()))
    if count > MOST_RUNS:
        raise UserError(f"{source}: {count:,} runs are over the limit of {MOST_RUNS:,}; divide it")
    search, cells, problems = find_config(config.search, source.parent), [], list[str]()
    common = [*map(as_override, config.overrides.items()), *overrides]
    for seed, (label, changes) in product(config.seeds, _variants(config)):
        own = changes | {"seed": seed}
        if clash := own.keys() & {word.partition("=")[0] for word in common}:
            raise UserError(f"{source}: the study varies {min(clash)}; change it in that file")
        try:
            request = check_request(search, [*common, *map(as_override, own.items())], *folders)
            cells.append(Cell(f"{label}-seed{seed}", request))
        except UserError as error:
            problems += error.problems
    refuse(list(dict.fromkeys(problems)))
    if len({cell.name for cell in cells}) < len(cells):
        raise UserError(f"{source}: two runs would share a folder; list each value and seed once")
    return cells
