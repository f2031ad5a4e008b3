"""The files of one search. Only the process that holds the lock writes its state."""

import shutil
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from espnet_dies.claims import claimed, is_claimed
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.errors import UserError
from espnet_dies.evolution.selection import choose_model
from espnet_dies.files import Tree, read_json, write_json
from espnet_dies.search.config import NOT_RECORDED, SearchConfig
from espnet_dies.search.job import CHECKPOINTS, FRONTEND_SIZE, RESULT, WEIGHTS, Outcome
from espnet_dies.search.records import Generation, Result, points
from espnet_dies.settings import Decoding
from espnet_dies.trees import merged
from espnet_dies.validation import validate

FORMAT = 3
LOCK = ".dies.lock"
DEV = "dev"
SCORE = "score.json"
INITIAL = "g00-00"


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cache, self.base, self.chosen = path / "cache", path / "base", path / "chosen"
        self.manifest_file, self.lm = path / "run.json", path / "lm"

    def folder(self, name: str) -> Path:
        return self.path / "individuals" / name

    def manifest(self) -> Tree:
        if not self.manifest_file.exists():
            raise UserError(f"{self.path}: holds no search (no run.json); give a search's --exp")
        manifest: Tree = read_json(self.manifest_file)
        if manifest.get("format") not in range(1, FORMAT + 1):
            raise UserError(
                f"{self.manifest_file}: has format {manifest.get('format')}, and this version "
                f"reads formats up to {FORMAT}; upgrade espnet-dies"
            )
        # Older formats lack some settings, and their searches ran as their defaults do.
        defaults = SearchConfig(asr_config="").model_dump(mode="json", exclude=NOT_RECORDED)
        return manifest | {"search": merged(defaults, manifest["search"])}

    def decoding(self) -> Decoding:
        return Decoding(**self.manifest()["search"]["decode"])

    def locked(self) -> AbstractContextManager[None]:
        return claimed(self.path / LOCK, "a search", is_ours=self.manifest_file.exists())

    def is_running(self) -> bool:
        return is_claimed(self.path / LOCK)

    def _generation_file(self, name: str) -> Path:
        return self.path / "generations" / f"{name}.json"

    def generation(self, name: str) -> Generation | None:
        path = self._generation_file(name)
        return validate(Generation, read_json(path), path) if path.exists() else None

    def generations(self) -> dict[str, Generation]:
        names = sorted(path.stem for path in self.path.glob("generations/[!.]*.json"))
        return {name: found for name in names if (found := self.generation(name))}

    def save_generation(self, name: str, generation: Generation) -> None:
        write_json(self._generation_file(name), generation.model_dump())

    def results(self) -> dict[str, Result]:
        results = {}
        everyone = [i for generation in self.generations().values() for i in generation.individuals]
        if not everyone:
            return {}
        metric = self.manifest()["search"]["objective"]["metric"]
        for individual in everyone:
            if (path := self.folder(individual.id) / RESULT).exists():
                outcome = validate(Outcome, read_json(path), path)
                results[individual.id] = Result(individual, outcome, metric)
        return results

    def frontend_params(self) -> int:
        """The size of a frozen pretrained front end, which no other count includes."""
        path = self.base / FRONTEND_SIZE
        return int(read_json(path)["params"]) if path.exists() else 0

    def save_references(self, name: str, data: DataSet) -> None:
        """Kept so that a report needs nothing but this directory."""
        rows = {u.id: (u.speaker, u.text) for u in data.utterances}
        write_json(self.path / "references" / f"{name}.json", rows)

    def references(self, name: str) -> dict[str, tuple[str | None, str]]:
        rows = read_json(self.path / "references" / f"{name}.json")
        return {key: (speaker, text) for key, (speaker, text) in rows.items()}

    def scores(self, name: str) -> dict[str, Tree]:
        """An individual's error rates on the test sets that it has decoded, by their names."""
        found = sorted(self.folder(name).glob(f"decode_*/{SCORE}"))
        return {path.parent.name.removeprefix("decode_"): read_json(path) for path in found}

    def forget_scores(self) -> None:
        for path in self.path.glob(f"individuals/*/decode_*/{SCORE}"):
            path.unlink()

    def choose(self, max_params: int | None = None, max_degradation: float = 0) -> Result:
        """The lowest dev error within the budget, which is the search's own unless given."""
        budget, results = max_params or self.manifest()["max_params"], self.results()
        found = points(results.values())
        if chosen := choose_model(found, budget, max_degradation):
            return results[chosen.id]
        if not found:
            raise UserError(f"{self.path}: no model has finished yet; run or resume the search")
        smallest = min(point.cost for point in found)
        raise UserError(
            f"{self.path}: no model is within {budget:,} parameters; the smallest has "
            f"{smallest:,}, so raise --max_params or search further"
        )

    def prune(
        self, finished: Collection[str], keep: Collection[str], teaching: Collection[str]
    ) -> None:
        for name in finished:
            shutil.rmtree(self.folder(name) / CHECKPOINTS, ignore_errors=True)
            if name not in keep:
                (self.folder(name) / WEIGHTS).unlink(missing_ok=True)
        for path in self.cache.glob("lessons-*"):
            if not path.name.startswith(tuple(f"lessons-{name}-" for name in teaching)):
                path.unlink()

    def clear(self) -> None:
        self.manifest_file.unlink(missing_ok=True)
        for name in ("generations", "individuals", "base", "lm"):
            shutil.rmtree(self.path / name, ignore_errors=True)
