"""A trained classifier, and its file: JSON that holds all that is needed to apply it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError
from espnet_dies.files import read_json, write_json
from espnet_dies.phonemes import mfcc
from espnet_dies.phonemes.codebook import Codebook
from espnet_dies.phonemes.inventory import CLASS_OF
from espnet_dies.phonemes.network import Labels, Network, Weights

FORMAT, VERSION = "espnet-dies phoneme classifier", 1
CLASSIFIER = "classifier.json"


@dataclass(frozen=True)
class Classifier:
    phonemes: Sequence[str]
    codebook: Codebook
    network: Network
    weights: Weights

    def answers(self, inputs: Matrix) -> Labels:
        """For each encoded segment, the place in `phonemes` of its highest output."""
        answers: Labels = self.network.activations(self.weights, inputs).argmax(1)
        return answers

    def classify(self, segments: Sequence[Matrix]) -> list[str]:
        """The phoneme of each segment, given its MFCCs."""
        answers = self.answers(self.codebook.encode(segments)) if segments else ()
        return [self.phonemes[answer] for answer in answers]

    def save(self, path: Path) -> None:
        first, second = self.network.layers(self.weights.astype(np.float32))
        arrays = vars(self.codebook) | {"hidden_layer": first, "output_layer": second}
        head = {"format": FORMAT, "version": VERSION, "phonemes": list(self.phonemes)}
        write_json(path, head | {name: array.tolist() for name, array in arrays.items()})


def load_classifier(path: str | Path) -> Classifier:
    """From its file, or from the folder that holds it."""
    path = Path(path, CLASSIFIER) if Path(path).is_dir() else Path(path)
    tree = read_json(path)
    if not isinstance(tree, dict) or tree.get("format") != FORMAT:
        raise UserError(f"{path}: not a phoneme classifier; give a run's {CLASSIFIER}")
    if tree.get("version") != VERSION:
        raise UserError(f"{path}: has format version {tree.get('version')}; update espnet-dies")
    try:
        names = ("codewords", "scale", "hidden_layer", "output_layer")
        codewords, scale, first, second = arrays = [np.array(tree[n], np.float32) for n in names]
        n = Network(len(codewords), len(first), len(phonemes := tree["phonemes"]))
        shapes = [(n.inputs, mfcc.WIDTH), (mfcc.WIDTH,), (n.hidden, n.inputs + 1)]
        if (
            [array.shape for array in arrays] != [*shapes, (n.outputs, n.hidden + 1)]
            or not all(np.isfinite(array).all() for array in arrays)
            or scale.min() <= 0
            or not set(phonemes) <= CLASS_OF.keys()
        ):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path}: damaged; restore it, or train it again") from None
    return Classifier(phonemes, Codebook(codewords, scale), n, np.append(first, second))
