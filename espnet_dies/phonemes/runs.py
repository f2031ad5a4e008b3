"""A run: one method with one seed. Its folder holds the classifier and how its training went."""

from dataclasses import dataclass
from pathlib import Path

from espnet_dies.errors import UserError
from espnet_dies.files import Tree, read_json, write_json
from espnet_dies.phonemes.classifier import CLASSIFIER, Classifier, load_classifier
from espnet_dies.phonemes.config import Backprop, Evolution
from espnet_dies.phonemes.network import Weights
from espnet_dies.phonemes.scoring import Confusion, confusion, rates
from espnet_dies.phonemes.task import Task
from espnet_dies.phonemes.training import train

RECORD, VERSION = "training.json", 1
CURVE = ("evaluations", "train_mse", "dev_overall")


@dataclass(frozen=True)
class Result:
    name: str
    seed: int
    classifier: Classifier
    curve: list[Tree]  # The keys of `CURVE`, for the best network so far.
    seconds: float
    confusions: dict[str, Confusion]  # By set.


def _confusion(classifier: Classifier, task: Task, name: str) -> Confusion:
    examples = task.sets[name]
    return confusion(examples.labels, classifier.answers(examples.inputs), len(task.phonemes))


@dataclass(frozen=True)
class Run:
    exp: Path
    name: str
    method: Backprop | Evolution
    seed: int
    task: Task

    @property
    def folder(self) -> Path:
        return self.exp / "runs" / self.name / f"seed{self.seed}"

    @property
    def _identity(self) -> Tree:
        network = self.task.network
        shape = {"codewords": network.inputs, "hidden": network.hidden}
        return self.method.model_dump() | shape | {"data": self.task.fingerprint}

    def is_done(self) -> bool:
        """Refuses a folder that holds another run's work, rather than reuse or replace it."""
        if not (path := self.folder / RECORD).exists():
            return False
        remedy = f"choose another folder or --tag, or delete {self.folder.parent}"
        if not isinstance(record := read_json(path), dict) or record.get("version") != VERSION:
            raise UserError(f"{path}: is not of format version {VERSION}; {remedy}")
        for key, value in self._identity.items():
            if (old := record["settings"].get(key)) != value:
                raise UserError(
                    f"{self.folder}: was trained with {key} {old}, not {value}; {remedy}"
                )
        return (self.folder / CLASSIFIER).exists()

    def _classifier(self, weights: Weights) -> Classifier:
        return Classifier(self.task.phonemes, self.task.codebook, self.task.network, weights)

    def train(self) -> None:
        task = self.task
        checkpoints, seconds = train(self.method, task.network, task.sets["train"], self.seed)
        curve = []
        for point in checkpoints:
            dev = rates(_confusion(self._classifier(point.weights), task, "dev"), task.phonemes)
            values = point.evaluations, point.error, dev["overall"]
            curve.append(dict(zip(CURVE, values, strict=True)))
        self._classifier(checkpoints[-1].weights).save(self.folder / CLASSIFIER)
        record = {"settings": self._identity, "cpu_seconds": seconds, "curve": curve}
        write_json(self.folder / RECORD, {"version": VERSION} | record)

    def score(self) -> Result:
        classifier, record = load_classifier(self.folder), read_json(self.folder / RECORD)
        matrices = {name: _confusion(classifier, self.task, name) for name in self.task.sets}
        curve, seconds = record["curve"], record["cpu_seconds"]
        return Result(self.name, self.seed, classifier, curve, seconds, matrices)
