"""A snapshot of a run directory, which may belong to a search that is still going."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from espnet_dies.corpus.data_dir import read_table
from espnet_dies.errors import UserError
from espnet_dies.evolution.selection import choose_model
from espnet_dies.files import Tree
from espnet_dies.search.job import HYPOTHESES
from espnet_dies.search.records import Result, points
from espnet_dies.search.run_directory import DEV, INITIAL, RunDirectory

AN4_SIZES = (848, 100, 1915)  # Training and dev utterances, and dev characters.


@dataclass(frozen=True)
class Heard:
    """What one model made of one utterance."""

    id: str
    speaker: str | None
    reference: str
    hypothesis: str


@dataclass(frozen=True)
class Run:
    name: str
    directory: RunDirectory
    manifest: Tree
    results: dict[str, Result]

    @property
    def initial(self) -> Result | None:
        result = self.results.get(INITIAL)
        return result if result and result.ok else None

    @property
    def chosen(self) -> Result | None:
        return self.best(self.manifest["max_params"])

    @property
    def seed(self) -> int:
        return int(self.manifest["search"]["seed"])

    @property
    def metric(self) -> str:
        return str(self.manifest["search"]["objective"]["metric"]).upper()

    @property
    def is_an4(self) -> bool:
        train, valid = self.manifest["data"]["train"], self.manifest["data"]["valid"]
        return (train["utterances"], valid["utterances"], valid["characters"]) == AN4_SIZES

    def best(self, max_params: float | None) -> Result | None:
        point = choose_model(points(self.results.values()), max_params)
        return self.results[point.id] if point else None

    def heard(self, result: Result) -> dict[str, list[Heard]]:
        """By data set: dev, then the test sets that this model has decoded."""
        folder = self.directory.folder(result.id)
        files = {DEV: folder / HYPOTHESES}
        files |= {name: folder / f"decode_{name}/text" for name in self.directory.scores(result.id)}
        found = {}
        for name, path in files.items():
            hypotheses, references = read_table(path, []), self.directory.references(name)
            if references.keys() == hypotheses.keys():
                found[name] = [
                    Heard(key, speaker, text, hypotheses[key])
                    for key, (speaker, text) in references.items()
                ]
        return found


def read_runs(paths: Sequence[Path]) -> list[Run]:
    paths = list({path.resolve(): path for path in paths}.values())
    names = [path.resolve().name for path in paths]
    runs = []
    for path, name in zip(paths, names, strict=True):
        directory, label = RunDirectory(path), name if names.count(name) == 1 else str(path)
        runs.append(Run(label, directory, directory.manifest(), directory.results()))
    if len({run.manifest["data"]["valid"]["fingerprint"] for run in runs}) > 1:
        raise UserError(
            "these runs have different dev sets, so they do not compare; report each alone"
        )
    if len({run.metric for run in runs}) > 1:
        raise UserError("some of these runs go by CER and some by WER; report each kind alone")
    return runs


def _group_name(group: Sequence[Run]) -> str:
    if len(group) == 1:
        return group[0].name
    first = group[0].name.removesuffix(f"-seed{group[0].seed}")
    return f"{first} ({len(group)} seeds)"


def pool_seeds(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in their seed, under the first one's name."""
    groups = defaultdict(list)
    for run in runs:
        manifest = run.manifest
        settings = manifest["search"] | {"seed": None}
        groups[
            repr((settings, manifest["generations"], manifest["data"]["train"]["fingerprint"]))
        ].append(run)
    return {_group_name(group): group for group in groups.values()}
