"""python -m benchmarks.adaptation MODEL --data DIR --train DIR [PART ...]

Adaptation to each speaker of DIR, as recorded and under simulated mismatches.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal, stats

from espnet_dies.adapt import commands
from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.confidence import matched
from espnet_dies.adapt.method import METHODS, read_method
from espnet_dies.adapt.recordings import speaker_of
from espnet_dies.adapt.speakers import adapt_speakers
from espnet_dies.adapt.speech import by_speaker, hear
from espnet_dies.asr.fast.simd import Array
from espnet_dies.asr.recogniser import Recogniser
from espnet_dies.corpus.audio import read_audio
from espnet_dies.corpus.data_dir import DataSet, read_data_dir, write_table
from espnet_dies.corpus.scoring import count_errors
from espnet_dies.errors import UserError
from espnet_dies.files import write
from espnet_dies.report.intervals import Estimate, estimate_cer
from espnet_dies.report.runs import Heard
from espnet_dies.tables import Table, csv_table, markdown_table

RATE, SNR, REVERBERATION, TALKERS = 16000, 10, 0.4, 8
COMPARED = ("clean", "telephone", "short tract", "pink noise")
VARIANTS = ("prior=0", "structural=false", "smoothing=0", "confidence=0", "perturb=false")
SUPERVISED, SAT = "--supervised", "after sat"


def telephone(x: Array, rng: np.random.Generator) -> Array:
    """300 to 3,400 Hz, sampled at 8 kHz in 8-bit µ-law."""
    band = signal.sosfilt(signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos"), x)
    narrow = soxr.resample(band, RATE, 8000)
    unit, step = 2 * np.abs(narrow).max() / 255, np.log(256) / 127
    coded = np.round(np.log1p(np.abs(narrow) / unit) / step)
    return np.asarray(soxr.resample(np.sign(narrow) * unit * np.expm1(coded * step), 8000, RATE))


def room(x: Array, rng: np.random.Generator) -> Array:
    """One room, whose echo is as strong as the direct sound and falls by 60 dB in 0.4 s."""
    decay = np.logspace(0, -3, int(REVERBERATION * RATE), endpoint=False)
    response = np.random.default_rng(0).standard_normal(len(decay)) * decay
    response /= np.linalg.norm(response)
    response[0] = 1
    return np.asarray(signal.fftconvolve(x, response)[: len(x)] / 2)


def tract(scale: float, x: Array, rng: np.random.Generator) -> Array:
    """Formants, pitch and tempo all rise by `scale`."""
    return np.asarray(soxr.resample(x, RATE * scale, RATE))


def _mix(x: Array, noise: Array) -> Array:
    return np.asarray(x + noise * np.linalg.norm(x) / np.linalg.norm(noise) * 10 ** (-SNR / 20))


def pink_noise(x: Array, rng: np.random.Generator) -> Array:
    slope = np.maximum(np.fft.rfftfreq(len(x), 1 / RATE), 50) ** -0.5
    return _mix(x, np.fft.irfft(np.fft.rfft(rng.standard_normal(len(x))) * slope, len(x)))


def babble(others: Sequence[Array], x: Array, rng: np.random.Generator) -> Array:
    talkers = (others[n] for n in rng.choice(len(others), TALKERS))
    voices = [np.resize(np.roll(v / v.std(), rng.integers(len(v))), len(x)) for v in talkers]
    return _mix(x, np.sum(voices, axis=0))


class Bench:
    def __init__(self, model: Path, data: Path, train: Path, work: Path, seed: int) -> None:
        self.model = Path(shutil.copytree(model, work / "model"))  # `voices` adds a file to it.
        self.data, self.train, self.work, self.seed = read_data_dir(data), train, work, seed
        others = [read_audio(u.source, RATE) for u in read_data_dir(train).utterances[::8]]
        self.mismatches: dict[str, Callable[[Array, np.random.Generator], Array]] = {
            "clean": lambda x, _: x,
            "telephone": telephone,
            "room": room,
            "short tract": partial(tract, 1.25),
            "long tract": partial(tract, 0.8),
            "pink noise": pink_noise,
            "babble": partial(babble, others),
        }
        self.counts: list[list[object]] = [
            ["method", "condition", "speaker", "characters", "errors_before", "errors_after"]
        ]
        self.condition, self.run = cache(self._condition), cache(self._run)

    def _condition(self, name: str) -> DataSet:
        folder, rng, utterances = self.work / name, np.random.default_rng(0), self.data.utterances
        folder.mkdir()
        paths = {u.id: str(folder / f"{n}.wav") for n, u in enumerate(utterances)}
        for u in utterances:
            changed = self.mismatches[name](read_audio(u.source, RATE), rng)
            soundfile.write(paths[u.id], np.clip(changed, -1, 1), RATE, "PCM_16")
        write_table(folder / "wav.scp", paths)
        write_table(folder / "text", self.data.texts)
        write_table(folder / "utt2spk", {u.id: speaker_of(u) for u in utterances})
        return read_data_dir(folder)

    def heard(self, texts: dict[str, str]) -> list[Heard]:
        return [Heard(u.id, u.speaker, u.text, texts[u.id]) for u in self.data.utterances]

    def _run(self, row: str, condition: str) -> tuple[Estimate, Estimate, float]:
        """The CER before and after, and the CPU seconds. `row` is a method and its options."""
        name, *settings = row.removesuffix(SUPERVISED).removesuffix(SAT).split()
        method = read_method(name, [*settings, f"seed={self.seed}"])
        model, folder = (
            self.work / "sat" if SAT in row else self.model,
            self.condition(condition).folder,
        )
        started = time.process_time()
        outcome = commands.adapt(model, folder, self.work / "out", method, SUPERVISED in row)
        seconds = time.process_time() - started
        for speaker, keys in outcome.utterances.items():
            said = [self.data.texts[key] for key in keys]
            errors = [
                sum(map(count_errors, said, [texts[key] for key in keys]))
                for texts in (outcome.before, outcome.after)
            ]
            self.counts.append([row, condition, speaker, sum(map(len, said)), *errors])
        before, after = (estimate_cer([self.heard(t)]) for t in (outcome.before, outcome.after))
        return before, after, seconds

    def default(self) -> Table:
        table = [["condition", "before", "after", "change", "% of the cost won back", "CPU s"]]
        clean = self.run("default", "clean")[0]
        for name in self.mismatches:
            before, after, seconds = self.run("default", name)
            won = "" if name == "clean" else f"{(before - after).percent_of(before - clean)}"
            rates = [f"{before.value:.2f}", f"{after.value:.2f}", f"{after - before:+}"]
            table.append([name, *rates, won, f"{seconds:.0f}"])
        return table

    def methods(self) -> Table:
        """The change from the unadapted model, which has had no speaker-adaptive training."""
        learning = partial(
            commands.train_adaptively, out=self.work / "sat", epochs=8, seed=self.seed
        )
        for name, step in (("voices", commands.learn_voices), ("sat", learning)):
            started = time.process_time()
            step(self.model, self.train)
            print(f"{name}: {time.process_time() - started:.0f} CPU seconds", flush=True)
        unadapted = {name: self.run("default", name)[0] for name in COMPARED}
        table = [["method", *COMPARED, "CPU s"]]
        table.append(["none (CER)", *(f"{cer.value:.2f}" for cer in unadapted.values()), ""])
        others = [*(f"cmllr {v}" for v in VARIANTS), f"cmllr {SUPERVISED}", f"default {SAT}"]
        for row in [*METHODS, *others]:
            changes = [f"{self.run(row, name)[1] - unadapted[name]:+}" for name in COMPARED]
            table.append([row, *changes, f"{self.run(row, 'clean')[2]:.0f}"])
        alone = [f"{self.run(f'default {SAT}', name)[0] - unadapted[name]:+}" for name in COMPARED]
        return [*table, [f"none {SAT}", *alone, ""]]

    def little(self) -> Table:
        """Each speaker's utterances are dealt into small sets, and each set adapts on its own."""
        model, method = Adaptable(self.model), read_method("default", [f"seed={self.seed}"])
        table, conditions = [["utterances a set", "clean", "telephone"]], ("clean", "telephone")
        for size in (1, 3, None):
            table.append([str(size or "one speaker's")])
            for name in conditions:
                before, after = dict[str, str](), dict[str, str]()
                for own in by_speaker(hear(model, self.condition(name))).values():
                    sets = -(-len(own) // (size or len(own)))
                    for start in range(sets):
                        (result,) = adapt_speakers(model, own[start::sets], method)
                        before, after = before | result.before, after | result.after
                change = estimate_cer([self.heard(after)]) - estimate_cer([self.heard(before)])
                table[-1].append(f"{change:+}")
        return table

    def confidence(self) -> Table:
        """Of the unadapted model's words. NCE is NIST's normalised cross entropy."""
        table = [["condition", "words", "% right", "mean confidence", "AUC", "NCE"]]
        recogniser = Recogniser(self.model)
        for name in COMPARED:
            utterances, beliefs, right = self.condition(name).utterances, [], list[bool]()
            found = recogniser.words_in_files([u.source.place for u in utterances])
            for u, words in zip(utterances, found, strict=True):
                if isinstance(words, UserError):
                    raise words
                beliefs += [word.confidence for word in words]
                right += matched([word.text for word in words], u.text.split())
            p, y = np.clip(beliefs, 1e-4, 1 - 1e-4), np.array(right)
            auc = stats.mannwhitneyu(p[y], p[~y]).statistic / y.sum() / (~y).sum()
            nce = 1 + np.log(np.where(y, p, 1 - p)).mean() / stats.bernoulli.entropy(y.mean())
            figures = [f"{figure:.2f}" for figure in (p.mean(), auc, nce)]
            table.append([name, str(len(y)), f"{100 * y.mean():.1f}", *figures])
        return table


PARTS = {
    "default": Bench.default,
    "methods": Bench.methods,
    "little": Bench.little,
    "confidence": Bench.confidence,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an export")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="the speakers to adapt to")
    parser.add_argument("--train", type=Path, required=True, help="for babble, voices and sat")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, help="receives each speaker's error counts")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.model, options.data, options.train, Path(scratch), options.seed)
        for part in options.parts or PARTS:
            print(f"\n{markdown_table(PARTS[part](bench))}", flush=True)
            if options.csv:
                write(options.csv, csv_table(bench.counts))


if __name__ == "__main__":
    main()
