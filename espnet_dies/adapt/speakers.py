"""Adapting to each speaker of a data set, and decoding it before and after."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import Adaptation
from espnet_dies.adapt.knobs import KnobSearch
from espnet_dies.adapt.method import SPECTRAL, Method
from espnet_dies.adapt.rounds import Adapted, run_rounds, splits
from espnet_dies.adapt.speech import Speech, by_speaker
from espnet_dies.adapt.storage import read_voices
from espnet_dies.errors import UserError

# Without references, less than this is no evidence of anything but the model's own mistakes.
LEAST_UTTERANCES, LEAST_SECONDS = 2, 5.0
SUPERVISED_FOLDS = 4


@dataclass(frozen=True)
class SpeakerResult:
    speaker: str
    adaptation: Adaptation
    before: dict[str, str]
    after: dict[str, str]
    adapted: bool  # False if there was too little speech.


def fit_method(model: Adaptable, method: Method) -> Method:
    """Leaves out the parts that need log-mel features, if the model takes others."""
    parts = tuple(part for part in method.change if model.spectra or part not in SPECTRAL)
    if not parts:
        raise UserError(
            f"{model.folder}: does not take log-mel features, which {method.change[0]} needs; "
            "use --method cmllr"
        )
    return method.model_copy(update={"change": parts})


def _voices(model: Adaptable, method: Method) -> dict[str, Tensor]:
    """A model that removes a mean itself expects a mean of zero."""
    needs_mean = "mean" in method.change and not getattr(model.normaliser, "norm_means", False)
    wanted = needs_mean or {"voices", "clusters"} & set(method.change)
    return read_voices(model.folder) if wanted else {}


def _transcribe(model: Adaptable, speech: Sequence[Speech], given: Adaptation) -> dict[str, str]:
    texts = model.transcribe([s.features for s in speech], given)
    return {s.id: text for s, text in zip(speech, texts, strict=True)}


def _usable(
    model: Adaptable, own: Sequence[Speech], before: Mapping[str, str], supervised: bool
) -> list[Speech]:
    spoken = [s for s in own if not model.is_silent(s.features)]
    if supervised:
        return [s for s in spoken if s.reference]
    seconds = {s.digest: s.seconds for s in spoken if before[s.id]}
    enough = len(seconds) >= LEAST_UTTERANCES and sum(seconds.values()) >= LEAST_SECONDS
    return spoken if enough else []


def _supervised(
    model: Adaptable, method: Method, speech: Sequence[Speech], voices: Mapping[str, Tensor]
) -> Adapted:
    """Learns from every reference, and again without each fold, to decode that fold."""
    search, whole = KnobSearch(model, method), method.model_copy(update={"folds": 1})

    def learn(taught: Sequence[Speech]) -> dict[str, Adaptation]:
        return run_rounds(model, whole, taught, search, voices).speakers if taught else {}

    held_out = []
    folds = method.folds if method.folds > 1 else SUPERVISED_FOLDS
    for split in splits(speech, Method(folds=folds, seed=method.seed)):
        learnt, speakers = learn(split.learns), by_speaker(split.decodes)
        held_out += [(learnt.get(name, Adaptation()), own) for name, own in speakers.items()]
    return Adapted(learn(speech), held_out)


def adapt_speakers(
    model: Adaptable, speech: Sequence[Speech], method: Method
) -> Iterator[SpeakerResult]:
    """Supervised if any of `speech` carries a reference."""
    method, supervised = fit_method(model, method), any(s.reference for s in speech)
    voices, speakers = _voices(model, method), by_speaker(speech)
    for group in [list(speakers)] if method.structural else [[name] for name in speakers]:
        before = {name: _transcribe(model, speakers[name], Adaptation()) for name in group}
        usable = [s for n in group for s in _usable(model, speakers[n], before[n], supervised)]
        if not usable:
            adapted = Adapted({}, [])
        elif supervised:
            adapted = _supervised(model, method, usable, voices)
        else:
            adapted = run_rounds(model, method, usable, KnobSearch(model, method), voices)
        held_out: dict[str, str] = {}
        for adaptation, own in adapted.held_out:
            held_out |= _transcribe(model, own, adaptation)
        for name in group:
            adaptation = adapted.speakers.get(name, Adaptation())
            rest = [s for s in speakers[name] if s.id not in held_out]
            after = held_out | _transcribe(model, rest, adaptation)
            ordered = {key: after[key] for key in before[name]}
            yield SpeakerResult(name, adaptation, before[name], ordered, name in adapted.speakers)
