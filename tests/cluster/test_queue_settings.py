import pytest

from espnet_dies.cluster.queue_settings import read_queue
from espnet_dies.errors import UserError
from espnet_dies.search.site import Machines

CONF = """\
# A site's queue
command true --export=PATH
option mem=* --mem-per-cpu $0
option mem=0
option num_threads=* --cpus-per-task $0
default gpu=0
option gpu=0 -p cpu
option gpu=* -p gpu --gres=gpu:$0 -c $0  # One core for each
"""


@pytest.fixture(autouse=True)
def recipe(tmp_path, monkeypatch):
    (tmp_path / "conf").mkdir()
    for name in ("slurm", "queue", "pbs"):
        (tmp_path / f"conf/{name}.conf").write_text(CONF)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("cmd", "gpus", "kind", "options"),
    [
        ("slurm.pl", 0, "slurm", "-p cpu"),
        (
            "utils/slurm.pl --mem 4G --num-threads 2",
            0,
            "slurm",
            "--mem-per-cpu 4G --cpus-per-task 2 -p cpu",
        ),
        ("queue.pl --mem 0 -l arch=x --max-jobs-run 3", 0, "sge", "-p cpu -l arch=x"),
        ("pbs.pl --gpu 4 --config conf/slurm.conf", 8, "pbs", "-p gpu --gres=gpu:1 -c 1"),
    ],
)
def test_a_command_and_its_conf_file(cmd, gpus, kind, options):
    queue = read_queue(cmd, gpus)
    assert (queue.kind, queue.submit) == (kind, ["true", "--export=PATH", *options.split()])


@pytest.mark.parametrize("cmd", ["", "run.pl --mem 2G", "stdout.pl"])
def test_local_commands(cmd):
    assert read_queue(cmd, 0) is None


@pytest.mark.parametrize(
    ("cmd", "conf", "message"),
    [
        ("slurm.pl --time 1:00", CONF, "no line for --time"),
        ("slurm.pl --mem", CONF, "--mem has no value"),
        ("slurm.pl --config none", CONF, "none: No such file"),
        ("slurm.pl", CONF + "optoin a=b\n", r"slurm\.conf:9: "),
        ("slurm.pl", "command no-such-sbatch", "no-such-sbatch: not found"),
        ("slurm", CONF, r"did you mean 'slurm\.pl'"),
    ],
)
def test_mistakes(tmp_path, cmd, conf, message):
    (tmp_path / "conf/slurm.conf").write_text(conf)
    with pytest.raises(UserError, match=message):
        read_queue(cmd, 0)


def test_a_scheduler_without_tls_must_be_local_or_allowed():
    """Only the address is checked here; nothing connects."""
    for address in ("tcp://node.invalid:1", "node.invalid:1", "tcp://127.0.0.1.invalid:1"):
        with pytest.raises(UserError, match="tls://"):
            Machines(scheduler=address).cluster()
        assert Machines(scheduler=address, insecure=True).cluster() == address
    for address in ("tls://node.invalid:1", "127.0.0.1:1", "tcp://[::1]:1"):
        assert Machines(scheduler=address).cluster() == address
