"""Phone segments for a transcribed corpus, by forced alignment with pocketsphinx."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from pocketsphinx import Decoder

from espnet_dies.corpus.audio import read_audio
from espnet_dies.corpus.data_dir import Utterance, read_data_dir
from espnet_dies.errors import UserError, counted, examples, refuse
from espnet_dies.files import read_text, write
from espnet_dies.phonemes.mfcc import RATE
from espnet_dies.phonemes.segments import Phone, Recording, write_segments

BATCH = 50  # Utterances for each loading of the acoustic model.
# Plain Viterbi, with wide beams: the default ones lose the path through some utterances.
SEARCH = {"bestpath": False, "beam": 1e-100, "pbeam": 1e-100, "wbeam": 1e-80}

log = logging.getLogger(__name__)


def _decode(decoder: Decoder, samples: bytes) -> None:
    decoder.reinit_feat()  # Otherwise the noise estimate carries over from earlier utterances.
    decoder.start_utt()
    decoder.process_raw(samples, full_utt=True)
    decoder.end_utt()


def _phones(decoder: Decoder, utterance: Utterance) -> list[Phone]:
    """None at all if the audio does not fit the transcript."""
    scaled = (read_audio(utterance.source, RATE) * 32768).clip(-32768, 32767)
    samples, rate = scaled.astype("int16").tobytes(), decoder.config["frate"]
    try:
        decoder.set_align_text(utterance.text)
        _decode(decoder, samples)  # Chooses pronunciations and pauses.
        if decoder.hyp() is None or decoder.hyp().hypstr != utterance.text:
            return []
        decoder.set_alignment()
        _decode(decoder, samples)
    except RuntimeError:
        return []
    return [
        Phone(phone.name.lower(), phone.start / rate, (phone.start + phone.duration) / rate)
        for phone in decoder.get_alignment().phones()
    ]


def align(dictionary: Path, utterances: Sequence[Utterance]) -> list[Recording]:
    decoder = Decoder(lm=None, dict=str(dictionary), loglevel="FATAL", **SEARCH)
    refuse(
        [
            f"{dictionary}: cannot pronounce '{word}'; add it, in CMUdict's phones without stress"
            for word in sorted({word for u in utterances for word in u.text.split()})
            if decoder.lookup_word(word) is None
        ]
    )
    return [
        Recording(u.id, u.source.place, u.speaker or u.id, _phones(decoder, u)) for u in utterances
    ]


def align_folder(source: Path, dictionary: Path, target: Path, executor: Executor) -> None:
    """`source` is a data directory with a file for each utterance. It is aligned only once."""
    utterances, stamp = read_data_dir(source).utterances, target / ".aligned"
    digest = hashlib.sha256(repr((utterances, read_text(dictionary))).encode()).hexdigest()
    if stamp.exists() and read_text(stamp) == digest and (target / "wav.scp").exists():
        return
    batches = [utterances[first : first + BATCH] for first in range(0, len(utterances), BATCH)]
    recordings = [r for done in executor.map(partial(align, dictionary), batches) for r in done]
    if len(failed := [r.id for r in recordings if not r.phones]) == len(recordings):
        raise UserError(f"{source}: no utterance fits its transcript; check text and wav.scp")
    aligned = f"{len(recordings) - len(failed)} of {counted(len(recordings), 'utterance')}"
    log.info("%s: aligned %s%s", target, aligned, f", not {examples(failed)}" if failed else "")
    origin = f"model-labelled, by forced alignment with pocketsphinx {version('pocketsphinx')}"
    write_segments(target, recordings, origin)
    write(stamp, digest)
