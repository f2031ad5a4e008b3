import functools
import shutil
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import soundfile

from espnet_dies.corpus.an4 import prepare_an4
from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.errors import UserError

SETS = ("train_nodev", "train_dev", "test")


def fingerprints(data):
    return [read_data_dir(data / name).fingerprint for name in SETS]


@pytest.fixture(scope="module")
def served(an4_root, tmp_path_factory):
    """A local mirror of the SPHERE edition: whole, cut short, and lacking a file."""
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(an4_root / "etc", site / "an4/etc", copy_function=shutil.copyfile)
    for path in an4_root.glob("wav/*/*/*"):
        target = site / "an4" / path.relative_to(an4_root).with_suffix(".sph")
        target.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(target, *soundfile.read(path, dtype="int16"), format="NIST")
    (site / "an4/etc").chmod(0o755)
    for name, left_out in (("whole", "nothing"), ("lacking", "an251-fash")):
        with tarfile.open(site / name, "w:gz", compresslevel=1) as archive:
            archive.add(
                site / "an4", "an4", filter=lambda m, x=left_out: None if x in m.name else m
            )
    (site / "half").write_bytes((site / "whole").read_bytes()[:3_000_000])
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_split_is_espnets(an4):
    train, dev, test = (read_data_dir(an4 / name) for name in SETS)
    assert [len(data.utterances) for data in (train, dev, test)] == [848, 100, 130]
    assert [sum(map(len, data.texts.values())) for data in (dev, test)] == [1915, 2565]
    assert dev.texts["fash-an251-b"] == "YES"


def test_the_next_mirror_is_tried_and_sphere_gives_the_same_data(an4, served, tmp_path):
    mirrors = [served + name for name in ("gone", "half", "lacking", "whole")]
    prepare_an4(tmp_path / "data", None, tmp_path / "downloads", mirrors)
    assert fingerprints(tmp_path / "data") == fingerprints(an4)
    prepare_an4(tmp_path / "again", None, tmp_path / "downloads", mirrors=[])
    assert fingerprints(tmp_path / "again") == fingerprints(an4)


def test_a_partial_download_is_never_used(served, tmp_path):
    with pytest.raises(UserError, match=r"--an4 DIR.*--corpus mini_an4"):
        prepare_an4(tmp_path / "data", None, tmp_path, [served + "half", served + "lacking"])
    assert not list(tmp_path.iterdir())


def test_a_copy_that_lists_too_few_utterances_is_refused(an4_root, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "wav").symlink_to(an4_root / "wav")
    for path in an4_root.glob("etc/*.transcription"):
        (tmp_path / "etc" / path.name).write_text("".join(path.read_text().splitlines(True)[1:]))
    with pytest.raises(UserError, match="947 train utterances, not 948"):
        prepare_an4(tmp_path / "data", tmp_path, tmp_path, mirrors=[])
