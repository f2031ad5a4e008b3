"""What adaptation may and may not learn from."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
import torch

from espnet_dies.adapt import commands, rounds
from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import BIAS, MATRIX
from espnet_dies.adapt.confidence import matched
from espnet_dies.adapt.knobs import KnobSearch
from espnet_dies.adapt.labels import make_label
from espnet_dies.adapt.learner import Learner
from espnet_dies.adapt.method import METHODS, read_method
from espnet_dies.adapt.recordings import read_recordings
from espnet_dies.adapt.speakers import adapt_speakers
from espnet_dies.adapt.speech import hear
from espnet_dies.adapt.storage import read_adaptation
from espnet_dies.asr.recogniser import Recogniser
from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.corpus.scoring import error_rates

BRIEF = ["rounds=1", "passes=1", "steps=1"]


@pytest.fixture(scope="module")
def model(exports):
    return Adaptable(exports["rnn"])


@pytest.fixture
def speech(model, data_dir):
    return hear(model, read_recordings(data_dir())[0])


def vector(adaptation):
    offsets = (value.flatten() for value in adaptation.offsets.values())
    return torch.cat([torch.tensor(adaptation.knobs, dtype=torch.float32), *offsets])


def test_unsupervised_results_do_not_depend_on_the_references(exports, data_dir, tmp_path):
    results = []
    for texts in (None, ["NO ONE"] * 6, [None, "TEN"], []):
        method = read_method("default", BRIEF)
        outcome = commands.adapt(exports["rnn"], data_dir(texts=texts), tmp_path / "out", method)
        saved = [read_adaptation(path, exports["rnn"])[0] for path in outcome.files.values()]
        results.append((outcome.after, [vector(a).tolist() for a in saved], outcome.cers()))
    assert all(result[:2] == results[0][:2] for result in results)
    assert outcome.after != outcome.before
    assert len({cers for *_, cers in results}) == 4 and outcome.cers() is None


def test_in_no_round_does_a_model_decode_what_it_learns_from(model, speech, monkeypatch):
    learnt, decoded, step, label = defaultdict(set), [], Learner._step, rounds.label

    def spy_on_step(self, batch, *rest):
        learnt[self] |= {s.digest for s in batch}
        step(self, batch, *rest)

    def spy_on_label(model, method, decoders):
        decoded.append({learner: {s.digest for s in own} for learner, own in decoders})
        return label(model, method, decoders)

    monkeypatch.setattr(Learner, "_step", spy_on_step)
    monkeypatch.setattr(rounds, "label", spy_on_label)
    speech += [replace(s, id=f"copy-{s.id}") for s in speech[:3]]
    list(adapt_speakers(model, speech, read_method("cv", [*BRIEF, "rounds=3"])))
    everything = {s.digest for s in speech}
    assert len(decoded) == 3 and len(learnt) == 3
    for decoders in decoded:
        assert set().union(*decoders.values()) == everything
        assert all(learnt[learner] == everything - own for learner, own in decoders.items())


def test_a_hypothesis_leaves_no_trace_in_the_model_that_decodes_it(model, speech, monkeypatch):
    method, label = read_method("foldable", [*BRIEF, "folds=3"]), rounds.label

    def held_out():
        return rounds.run_rounds(model, method, speech, KnobSearch(model, method), {}).held_out

    first = held_out()
    wrong = make_label(model, method, [], model.tokens.encode("TEN"))
    monkeypatch.setattr(rounds, "label", lambda *given: label(*given) | {speech[0].id: wrong})
    second = held_out()
    fold = next(split for split in rounds.splits(speech, method) if speech[0] in split.decodes)
    for (a, own), (b, _) in zip(first, second, strict=True):
        assert torch.equal(vector(a), vector(b)) == (own[0] in fold.decodes)


def test_supervised_adaptation_never_scores_what_it_was_taught(exports, data_dir, tmp_path):
    method = read_method("cmllr", [*BRIEF, "rate=20", "folds=2"])
    results = []
    for first in ("TEN TEN TEN TEN", "SIS"):
        folder = data_dir(texts=[first, *["ONE"] * 4])
        outcome = commands.adapt(exports["rnn"], folder, tmp_path / "out", method, supervised=True)
        results.append((outcome.after, read_adaptation(outcome.files["ann"], exports["rnn"])[0]))
    (texts, saved), (other_texts, other_saved) = results
    assert texts["u0"] == other_texts["u0"] != outcome.before["u0"]
    assert texts != other_texts and not torch.equal(vector(saved), vector(other_saved))


def test_one_utterance_and_silence_change_nothing(exports, data_dir, recordings, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.001, (3, 64000))
    for n, samples in enumerate([np.zeros(64000), np.zeros(5), *hiss]):
        soundfile.write(tmp_path / f"{n}.wav", samples, 16000)
    said, quiet = (
        [u.source.place for u in recordings],
        [str(tmp_path / f"{n}.wav") for n in range(5)],
    )
    paths = [said[0], said[0], quiet[4], *quiet[:4], *said[1:5], quiet[2]]
    folder = data_dir(["one"] * 3 + ["mute"] * 4 + ["talker"] * 5, [], paths)
    method = read_method("default", [*BRIEF, "rate=20"])
    outcome = commands.adapt(exports["rnn"], folder, tmp_path / "out", method)
    assert outcome.unadapted == ["mute", "one"]
    changed = {key for key, text in outcome.after.items() if text != outcome.before[key]}
    assert changed and changed <= {"u7", "u8", "u9", "u10"}
    assert not vector(read_adaptation(outcome.files["one"], exports["rnn"])[0]).any()


def test_the_priors_hold_a_speaker_to_the_model_and_to_the_group(model, speech):
    def learn(*settings):
        method = read_method("cmllr", ["rounds=1", "steps=10", *settings])
        return [r.adaptation.offsets[MATRIX] for r in adapt_speakers(model, speech, method)]

    free, held, together = learn("structural=no", "prior=0"), learn("prior=1e4"), learn("prior=0")
    assert held[0].norm() < 0.3 * together[0].norm()
    assert torch.dist(*together) / together[0].norm() < torch.dist(*free) / free[0].norm()


def test_every_method_adapts_each_speaker(own_export, data_dir):
    commands.learn_voices(own_export, folder := data_dir())
    model = Adaptable(own_export)
    speech, found = hear(model, read_recordings(folder)[0]), {}
    for name in METHODS.keys() - {"cmn", "default", "foldable", "denoise", "vtln"}:
        ann, bob = adapt_speakers(model, speech, read_method(name, [*BRIEF, "passes=2"]))
        assert vector(ann.adaptation).isfinite().all(), name
        assert not torch.equal(vector(ann.adaptation), vector(bob.adaptation)), name
        found[name] = tuple(vector(ann.adaptation).tolist())
    assert len(set(found.values())) == len(found)


@pytest.mark.parametrize("name", ["conformer", "gru", "gru_decoder"])
def test_stock_modules_adapt_and_are_left_as_they_were(name, exports, data_dir):
    model = Adaptable(exports[name])
    state = {key: value.clone() for key, value in model.state_dict().items()}
    speech = hear(model, read_recordings(data_dir(["ann"] * 3))[0])
    method = read_method("mmi", [*BRIEF, "change=warp,full,output,weights"])
    (result,) = adapt_speakers(model, speech, method)
    moved = [key for key, value in result.adaptation.offsets.items() if value.any()]
    assert {MATRIX, "output_matrix", "model.ctc.ctc_lo.weight"} <= set(moved)
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())


def test_mean_removal_undoes_a_gain(exports, data_dir):
    model = Adaptable(exports["conformer"])  # It does not normalise its input.
    speech = hear(model, read_recordings(data_dir(["ann"] * 3))[0])
    mean = torch.from_numpy(np.concatenate([s.features for s in speech]).mean(0))
    louder, method = (
        [replace(s, features=s.features + 2) for s in speech],
        read_method("cmn", ["prior=0"]),
    )
    adapted = rounds.run_rounds(model, method, louder, KnobSearch(model, method), {"mean": mean})
    assert adapted.speakers["ann"].offsets[BIAS].tolist() == pytest.approx([-2] * 12, abs=1e-3)


def test_a_real_model_wins_back_half_of_a_shorter_vocal_tract(learnt, an4, data_dir, tmp_path):
    some = read_data_dir(an4 / "train_dev").utterances[9:35]
    paths, texts = [str(tmp_path / f"{u.id}.wav") for u in some], [u.text for u in some]
    for u, path in zip(some, paths, strict=True):
        soundfile.write(path, soxr.resample(soundfile.read(u.source.place)[0], 20000, 16000), 16000)
    folder = data_dir([u.speaker for u in some], texts, paths)
    before, after = commands.adapt(learnt, folder, tmp_path / "out").cers()
    heard = list(Recogniser(learnt).words_in_files([u.source.place for u in some]))
    said = [" ".join(word.text for word in words) for words in heard]
    clean = error_rates(dict(enumerate(texts)), dict(enumerate(said))).cer
    assert before - after > (before - clean) / 2 > 0
    right = np.concatenate(
        [matched(a.split(), b.split()) for a, b in zip(said, texts, strict=True)]
    )
    confidences = np.array([word.confidence for words in heard for word in words])
    assert (confidences[right == 1, None] > confidences[right == 0]).mean() > 0.7
