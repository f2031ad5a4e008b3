import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import rows

from espnet_dies.asr import evaluate
from espnet_dies.asr.checkpoints import load
from espnet_dies.asr.recogniser import Recogniser
from espnet_dies.corpus.data_dir import read_data_dir, read_table
from espnet_dies.errors import UserError
from espnet_dies.files import read_json, read_yaml, write_json, write_yaml
from espnet_dies.recipe import PRESETS
from espnet_dies.search import exports, machine, schedule
from espnet_dies.search.progress import Display
from espnet_dies.search.request import read_request
from espnet_dies.search.retrain import retrain
from espnet_dies.search.site import Site
from espnet_dies.search.start import run_search
from espnet_dies.search.summary import shortlist

PLAIN = ("inherit.weights=false", "finish.epochs=0")


def assert_export_repeats_the_search(run, mini, out):
    exports.export(run, chosen := run.choose(), out)
    heard = Recogniser(out).recognise(read_data_dir(mini / "train_dev"))
    assert heard == read_table(run.folder(chosen.id) / "dev.hyp", [])


@pytest.mark.parametrize(
    ("mode", "terms"),
    [("cma", set()), ("enc", {"enc"}), ("dec", {"dec"}), ("enc+dec", {"enc", "dec"})],
)
def test_modes_and_the_papers_teacher_rule(search, mode, terms):
    run = search(f"mode={mode}", "generations=3", "genes.mtlalpha=null", *PLAIN)
    table = rows(run.path)
    assert len(table) == 10 and {row["status"] for row in table} == {"ok"}
    size = int(table[0]["params"])
    for row in table:
        assert float(row["fitness"]) == pytest.approx(
            float(row["dev_cer"]) + int(row["params"]) / size
        )
        earlier = [
            r for r in table if r["generation"] < row["generation"] and int(r["params"]) >= size
        ]
        best = min(
            earlier, key=lambda r: (float(r["dev_cer"]), int(r["params"])), default={"id": ""}
        )
        assert row["teacher"] == (best["id"] if terms else "") and not row["parent"]
    logged = read_json(run.folder("g01-00") / "curve.json")[0]["train"]
    assert {term for term in ("enc", "dec") if f"loss_{term}" in logged} == terms


def test_under_a_budget_no_child_exceeds_it_and_the_teacher_still_changes(search):
    run = search(
        *("max_params=15k", "teacher_rule=best", "generations=4", "finish.sizes=[1M, 9k]"),
        *("objective={selection: pareto, loss_weight: 1000}", "inherit.epochs=6"),
    )
    initial, *others = rows(run.path)
    assert int(initial["params"]) > 15000 >= max(int(row["params"]) for row in others)
    assert len({row["teacher"] for row in others}) > 1
    assert int(others[-2]["params"]) > 13500 and 8100 < int(others[-1]["params"]) <= 9000
    assert run.choose().id != initial["id"]
    by_id = {row["id"]: row for row in (initial, *others)}
    for row in others:
        inherited = int(by_id[row["parent"]]["total_epochs"])
        assert int(row["total_epochs"]) == inherited + int(row["epochs"])


def test_a_budget_that_the_genes_cannot_reach_is_refused_before_training(search, tmp_path):
    with pytest.raises(UserError, match="max_params: the genes reach no model under"):
        search("max_params=100")
    assert not (tmp_path / "exp/individuals").exists()


def test_more_generations_in_a_moved_directory_equal_one_longer_search(search, tmp_path):
    shutil.move(
        search("generations=1", "asr.normalize=global_mvn", exp="short").path, tmp_path / "moved"
    )
    shutil.rmtree(tmp_path / "moved/cache")
    resumed = rows(search("generations=3", "asr.normalize=global_mvn", exp="moved").path)
    whole = rows(search("generations=3", "asr.normalize=global_mvn").path)
    assert [row for row in resumed if row["id"] != "g01-final0"] == whole


def test_another_seed_gene_or_data_is_refused_by_name(search, mini, tmp_path):
    before = rows(search("generations=0").path)
    data = shutil.copytree(mini, tmp_path / "data")
    (data / "train_dev/text").write_text("fash-an251-b NO\n")
    with pytest.raises(UserError) as caught:
        search("seed=5", "genes.eunits.range=[8, 99]", data=data)
    for part in ("seed was 0, and is now 5", "genes.eunits.range was", "valid data was"):
        assert part in str(caught.value)
    assert rows(tmp_path / "exp") == before


def test_a_busy_foreign_or_newer_folder_is_refused(search, tmp_path):
    run = search("generations=0")
    with run.locked(), pytest.raises(UserError, match="another command is running"):
        search()
    write_json(run.manifest_file, run.manifest() | {"format": 99})
    with pytest.raises(UserError, match="format 99"):
        search()
    (tmp_path / "mine/base").mkdir(parents=True)
    with pytest.raises(UserError, match="holds other files"):
        search(exp="mine")


def test_dev_audio_in_the_training_set_is_refused_under_any_name(search, mini, tmp_path):
    data = shutil.copytree(mini, tmp_path / "data")
    _, path = (data / "train_nodev/wav.scp").read_text().splitlines()[0].split()
    (data / "train_dev/wav.scp").write_text(f"fash-an251-b {path}\n")
    with pytest.raises(UserError, match=r"1 utterances \(fash-an251-b\) are also in"):
        search(data=data)


def sabotage(monkeypatch, is_victim):
    """Gives the victims a learning rate that really makes their loss NaN."""
    real = evaluate.evaluate

    def evaluate_badly(job):
        if is_victim(job.folder.name):
            job = replace(job, config=job.config | {"optim_conf": {"lr": 1e30}})
        return real(job)

    monkeypatch.setattr(evaluate, "evaluate", evaluate_badly)


def test_a_diverged_individual_is_recorded_and_never_an_ancestor(search, monkeypatch):
    sabotage(monkeypatch, lambda name: name == "g01-01")
    table = rows(search().path)
    (failed,) = (row for row in table if row["status"] != "ok")
    assert (failed["id"], failed["status"], failed["fitness"]) == ("g01-01", "diverged", "")
    assert "loss became" in failed["cause"]
    assert not any("g01-01" in (row["teacher"], row["parent"]) for row in table)


def test_a_failed_generation_stops_the_search_and_moves_nothing(search, monkeypatch):
    whole = rows(search(exp="whole").path)
    with monkeypatch.context() as patch:
        sabotage(patch, lambda name: name.startswith("g01"))
        with pytest.raises(UserError, match=r"(?s)diverged: the .*Generation 1 failed"):
            search()
    assert rows(search().path) == whole


def test_a_failed_start_can_be_mended_in_the_same_folder(search):
    with pytest.raises(UserError, match="Generation 0 failed"):
        search("asr.optim_conf.lr=1e30")
    assert search("generations=0").choose().id == "g00-00"


@pytest.mark.parametrize("weight", [0, 1])
def test_a_model_with_one_head_trains_teaches_and_exports(search, mini, tmp_path, weight):
    run = search(
        f"asr.model_conf.ctc_weight={weight}", "genes.mtlalpha.spread=9", "teaching.ctc=0.5"
    )
    assert {row["status"] for row in rows(run.path)} == {"ok"}
    alone = search(f"asr.model_conf.ctc_weight={weight}", "generations=0", exp="alone")
    assert_export_repeats_the_search(alone, mini, tmp_path / "out")
    assert Recogniser(tmp_path / "out").decoding.ctc_weight == weight


GRU = {"rnn_type": "gru", "num_layers": 1, "hidden_size": 16}
BLOCKS = {"linear_units": 16, "num_blocks": 1, "attention_heads": 2}


@pytest.mark.parametrize(
    ("encoder", "encoder_conf", "decoder", "decoder_conf"),
    [("rnn", GRU, "rnn", GRU), ("conformer", BLOCKS, "transformer", BLOCKS)],
)
def test_models_without_a_fast_path(
    search, mini, tmp_path, encoder, encoder_conf, decoder, decoder_conf
):
    asr = read_yaml(PRESETS / "train_asr_small.yaml") | {"normalize": "global_mvn", "max_epoch": 2}
    asr |= {"encoder": encoder, "encoder_conf": encoder_conf | {"output_size": 16}}
    asr |= {"decoder": decoder, "decoder_conf": decoder_conf, "specaug": "specaug"}
    write_yaml(tmp_path / "asr.yaml", asr | {"specaug_conf": {"time_mask_width_range": [0, 5]}})
    run = search(f"asr_config={tmp_path}/asr.yaml", "asr={}", "genes={}", "size_genes=true")
    assert {row["status"] for row in rows(run.path)} == {"ok"}
    assert_export_repeats_the_search(run, mini, tmp_path / "out")


def test_a_transcript_too_long_for_ctc_is_counted_and_harmless(search, mini, tmp_path, caplog):
    data = shutil.copytree(mini, tmp_path / "data")
    text = data / "train_nodev/text"
    text.write_text(text.read_text().replace(" GO", " GO" * 40))
    assert search("generations=0", data=data).choose().outcome.overlong == 1
    assert "1 training transcripts too long" in caplog.text


def test_patience_ends_training(search):
    criterion = "asr.early_stopping_criterion=[train, loss, max]"  # Best in the first epoch.
    run = search("generations=0", "asr.max_epoch=9", "asr.patience=2", criterion, "augment={}")
    assert run.choose().outcome.epochs == 4


def test_hopeless_children_stop_early_and_rank_below_the_rest(search):
    run = search("early_stop={after: 0.5, margin: 0.9}", "population=8", "generations=3")
    table = rows(run.path)
    stopped = [row for row in table if row["status"] == "stopped"]
    assert stopped and all(row["epochs"] == "1" and row["generation"] != "1" for row in stopped)
    for row in stopped:
        rivals = [r for r in table if r["generation"] == row["generation"] and r["status"] == "ok"]
        assert all(float(row["fitness"]) > float(r["fitness"]) for r in rivals)


def test_decoding_time_can_be_the_cost(search):
    results = (run := search("objective.cost=decode_time", "generations=1")).results()
    child, initial = results["g01-00"].outcome, results["g00-00"].outcome
    expected = child.dev_cer + child.decode_seconds / initial.decode_seconds
    assert run.generation("00001").fitness[0] == pytest.approx(expected)


@pytest.fixture
def epoch_clock(monkeypatch, tmp_path):
    """A clock on which an epoch takes a second."""

    def trained_epochs(_=None):
        return float(sum(len(read_json(path)) for path in tmp_path.glob("exp/*/*/curve.json")))

    monkeypatch.setattr(schedule.Schedule, "elapsed", property(trained_epochs))
    monkeypatch.setattr(schedule.Schedule, "note_generation", lambda *_: None)
    monkeypatch.setattr(evaluate, "epoch_seconds", lambda job: 1.0)
    monkeypatch.setattr(machine, "default_workers", lambda: 1)
    return trained_epochs


def test_a_time_limit_cuts_generations_and_epochs(search, epoch_clock):
    run = search("time_limit=2m", "generations=20", "asr.max_epoch=20", "finish.epochs=100")
    table = rows(run.path)
    assert 80 < epoch_clock() <= 120
    assert 1 < int(table[-2]["generation"]) < 20 and "final" in table[-1]["id"]
    assert table[0]["epochs"] == "20"  # Under a quarter of the time.


RELAY = ("finish.sizes=[20k, 14k, 10k]", "finish.relay.epochs=50%")


def test_a_time_limit_is_shared_between_the_stages(search, epoch_clock):
    settings = "time_limit=2m", "asr.max_epoch=90", "finish.epochs=400", "inherit.weights=false"
    initial, *children, large, middle, small = (
        int(row["epochs"]) for row in rows(search(*settings, *RELAY).path)
    )
    assert 100 < epoch_clock() <= 120
    assert 20 < initial <= 30 and 10 < sum(children) <= 30
    assert large > 1.5 * middle > 15 and large > 1.5 * small > 15


def test_children_that_were_cut_short_do_not_take_the_time_of_the_finish(search, epoch_clock):
    settings = "time_limit=2m", "asr.max_epoch=12", "finish.epochs=160", "inherit.weights=false"
    table = rows(search(*settings, "generations=10", "population=6", *RELAY).path)
    finish = sum(int(row["epochs"]) for row in table[-3:])
    assert epoch_clock() <= 120 and finish > 60


SHORT = ("time_limit=2m", "asr.max_epoch=24", "finish.epochs=400", "inherit.epochs=6", *RELAY)


def test_children_too_short_to_learn_give_their_time_to_the_finish(search, epoch_clock):
    settings = *SHORT, "population=8", "min_epochs.child=3"
    run = search(*settings)
    table = rows(run.path)
    assert [row["id"] for row in table] == ["g00-00", "g00-final0", "g00-final1", "g00-final2"]
    assert 105 < epoch_clock() <= 120
    assert "min_epochs.child" in (run.path / "search.log").read_text()
    assert rows(search(*settings, "min_epochs.child=1").path) == table  # Its time is spent.


@pytest.mark.parametrize("workers", [1, 2])
def test_a_largest_finalist_too_short_gives_its_time_to_the_rest(
    search, epoch_clock, monkeypatch, workers
):
    monkeypatch.setattr(machine, "default_workers", lambda: workers)
    settings = *SHORT, "time_limit=1m", "generations=1", "finish.relay.values.teaching.mu=0.25"
    with monkeypatch.context() as patch:
        sabotage(patch, lambda name: "final" in name and (workers == 2 or name == "g01-final2"))
        with pytest.raises(UserError, match="g01-final2 diverged"):
            search(*settings, "min_epochs.finalist=90")
    middle, small = (row for row in rows(search(*settings).path) if "final" in row["id"])
    assert (middle["id"], small["id"]) == ("g01-final1", "g01-final2")
    assert (small["parent"] == "g01-final1") == (middle["mu"] == "0.25") == (workers == 1)


@pytest.mark.parametrize(
    ("settings", "finalists"),
    [
        (["finish.sizes=[20k, 10k]", "finish.epochs=400", "time_limit=30s"], 2),
        (["finish.epochs=4", "time_limit=10h"], 3),
        (["finish.epochs=0", "time_limit=5s"], 0),
    ],
)
def test_min_epochs_spares_what_was_asked_to_be_short_or_has_no_stand_in(
    search, epoch_clock, settings, finalists
):
    limits = "min_epochs.finalist=90", f"min_epochs.child={1 if finalists == 2 else 9}"
    results = search(*RELAY, "generations=1", *limits, *settings).results()
    kinds = [result.individual.kind for result in results.values()]
    assert (kinds.count("child"), kinds.count("finalist")) == (3, finalists)


def test_in_a_relay_each_finalist_descends_from_the_last(search, monkeypatch, tmp_path):
    settings = (*RELAY, "finish.epochs=4", "finish.values.teaching.mu=0", "generations=1")
    settings += ("finish.relay.values.teaching.mu=0.25", "time_limit=10h")
    monkeypatch.setattr(machine, "default_workers", lambda: 1)
    unhurried = rows(search(*settings, exp="unhurried").path)[-3:]
    assert all(row["epochs"] == "4" and "final" not in row["parent"] for row in unhurried)
    monkeypatch.setattr(schedule, "RELAY_BELOW", 2)
    monkeypatch.setattr(machine, "default_workers", lambda: 2)
    assert rows(search(*settings, exp="two_workers").path)[-3:] == unhurried
    monkeypatch.setattr(machine, "default_workers", lambda: 1)
    whole = rows(search(*settings, exp="whole").path)
    assert [(row["teacher"], row["mu"], row["epochs"]) for row in whole[-3:]] == [
        ("", "0", "4"),
        ("g01-final0", "0.25", "2"),
        ("g01-final1", "0.25", "2"),
    ]
    assert [row["parent"] for row in whole[-2:]] == ["g01-final0", "g01-final1"]
    with monkeypatch.context() as patch:
        sabotage(patch, lambda name: name == "g01-final1")
        with pytest.raises(UserError, match="g01-final1 diverged"):
            search(*settings)
    run = search(*settings)
    assert rows(run.path) == whole
    retrain(run.path, "g01-final2", tmp_path / "again")
    weights = (load(f / "model.pth") for f in (run.folder("g01-final2"), tmp_path / "again"))
    assert torch.equal(*(state["ctc.ctc_lo.weight"] for state in weights))


def test_a_larger_finalist_counts_for_more_of_the_progress(search, monkeypatch):
    steps = []

    def update(_, stage, done, results, news):
        if news:
            steps.append(done)

    monkeypatch.setattr(Display, "update", update)
    search("generations=1", "finish.sizes=[40k, 10k]")
    large, small = np.diff(steps[-3:])
    assert steps[-1] == pytest.approx(1) and large > 1.5 * small > 0


def test_a_run_of_format_2_finishes_without_a_relay(search, monkeypatch):
    monkeypatch.setattr(schedule, "RELAY_BELOW", 2)
    monkeypatch.setattr(machine, "default_workers", lambda: 1)
    run = search("generations=0", RELAY[0])
    manifest = read_json(run.manifest_file)
    del manifest["search"]["finish"]["relay"]
    write_json(run.manifest_file, manifest | {"format": 2})
    resumed = rows(search("generations=1", "time_limit=10h", *RELAY).path)
    assert resumed == rows(search("generations=1", RELAY[0], exp="new").path)


def test_only_weights_that_can_matter_are_kept(search, tmp_path):
    run = search("generations=4", "population=6")
    results = run.results()
    kept = {path.parent.name for path in run.path.glob("individuals/*/model.pth")}
    teachers = {result.individual.teacher for result in results.values()} - {None}
    assert teachers | {r.id for r in shortlist(results)} <= kept and len(kept) < 0.6 * len(results)
    assert not list(run.path.glob("individuals/*/checkpoints")) and not list(
        run.cache.glob("less*")
    )
    assert all((run.folder(name) / "config.yaml").exists() for name in results)
    with pytest.raises(UserError, match="retrain"):
        exports.export(run, results[min(results.keys() - kept)], tmp_path / "out")


def test_retraining_repeats_a_lineage_and_follows_the_seed(search, tmp_path):
    run = search()
    exports.export(run, winner := run.choose(), tmp_path / "original")
    assert winner.individual.parent

    def again(name, **options):
        outcome = retrain(run.path, winner.id, tmp_path / name, **options)
        return outcome, load(tmp_path / name / "model.pth")["ctc.ctc_lo.weight"]

    original = load(tmp_path / "original/model.pth")["ctc.ctc_lo.weight"]
    assert torch.equal(again("same")[1], original)
    assert not torch.equal(again("other", seed=7)[1], original)
    total = next(row["total_epochs"] for row in rows(run.path) if row["id"] == winner.id)
    assert again("scratch", from_scratch=True)[0].epochs == int(total)


def test_an_export_never_overwrites_other_files(search, tmp_path):
    run = search("generations=0")
    with pytest.raises(UserError, match="other than an export"):
        exports.export(run, run.choose(), run.folder("g00-00"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("overrides", [(), ("augment={}", "training={}")])
def test_a_search_on_a_gpu(search, mini, tmp_path, overrides):
    run = search(*overrides, gpus=1)
    assert {row["status"] for row in rows(run.path)} == {"ok"}
    assert_export_repeats_the_search(run, mini, tmp_path / "out")


def test_a_test_set_that_needs_a_missing_tool_is_refused_before_training(mini, search, tmp_path):
    test = shutil.copytree(mini / "test", tmp_path / "test")
    (test / "wav.scp").write_text("fcaw-cen8-b no-such-tool |\nmmxg-cen8-b no-such-tool |\n")
    sets = mini / "train_nodev", mini / "train_dev"
    with pytest.raises(UserError, match="no-such-tool: command not found"):
        run_search(read_request("search_mini"), Site(*sets, tmp_path / "exp", test_sets=[test]))
    assert not (tmp_path / "exp/individuals").exists()


def test_childrens_and_finalists_epochs_follow_max_epoch(search):
    run = search("asr.max_epoch=4", "inherit.epochs=50%", "finish.epochs=300%", "generations=1")
    assert [row["epochs"] for row in rows(run.path)] == ["4", "2", "2", "2", "12"]


def test_the_final_weights_average_the_best_epochs(search):
    def weights(epochs, kept):
        steady = ("asr.scheduler=null", "asr.best_model_criterion=[[train, loss, min]]")
        settings = (f"asr.max_epoch={epochs}", f"asr.keep_nbest_models={kept}", *steady)
        run = search("generations=0", *settings, exp=f"{epochs}{kept}")
        return load(run.folder("g00-00") / "model.pth")["ctc.ctc_lo.weight"]

    first, second = weights(1, 1), weights(2, 1)
    assert not torch.equal(first, second)
    torch.testing.assert_close(weights(2, 2), (first + second) / 2)
