"""What a lender makes of a peer's words, and of what a guest leaves behind."""

import errno
import hashlib
import os
import posixpath
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rota.formats.config import read_config
from rota.model import text
from rota.model.errors import InputError
from rota.model.peers import GuestBatch, GuestTask, PeerConfig
from rota.model.validate import validate_job
from rota.runner import cache, trees
from rota.service.peers import lodging, quarters
from rota.service.peers.admission import guest_job

PATHS = st.lists(st.sampled_from(["..", ".", "", "a", "$HOME", "${x", "\0"]), max_size=5).map(
    "/".join
)


@seed(6)
@settings(max_examples=100, deadline=None, database=None)
@given(PATHS, PATHS, st.sampled_from(["dir", "stdin", "stdout", "stderr", "inputs", "outputs"]))
def test_no_path_that_is_admitted_leaves_the_guests_folder(folder, path, key):
    task = GuestTask(argv=["true"], **{key: [path] if key.endswith("puts") else path})
    with suppress(InputError):
        job = guest_job("guest", GuestBatch(tasks=[task], folder=folder), "/q", PeerConfig())
        validate_job(job)
        found = getattr(job.steps[0], key) or "."
        template = found[0] if isinstance(found, list) else found
        whole = posixpath.normpath(posixpath.join(job.dir, text.fill(template, {"HOME": "/"})))
        assert f"{whole}/".startswith("/q/")


def test_a_peers_words_stay_text_and_its_grace_is_bounded():
    task = GuestTask(argv=["$ROTA_JOB ${", ["$", "ROTA_SCRATCH", "/x"]], grace_s=3600)
    (step,) = guest_job("guest", GuestBatch(tasks=[task]), "/q", PeerConfig(grace_s=5)).steps

    values = {"ROTA_JOB": "1", "ROTA_SCRATCH": "/s"}
    assert [text.fill(word, values) for word in step.argv] == ["$ROTA_JOB ${", "$/s/x"]
    assert step.grace_s == 5


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/secret").write_text("secret")
    (tmp_path / "files/out").mkdir(parents=True)
    cache.pin(str(tmp_path / "store"), "loan", [])
    return tmp_path / "files"


def collect(folder, path, room=2**20):
    store = str(folder.parent / "store")
    digest, _ = quarters.Collector(str(folder), store, "loan", room).collect(path)
    with open(cache.blob_path(store, digest), "rb") as file:
        return trees.load(file.read())


@pytest.mark.parametrize(
    ("link", "target", "path"),
    [
        ("link", "host/secret", "link"),
        ("link", "host", "link/secret"),
        ("out/link", "host/secret", "out"),
    ],
)
def test_outputs_are_never_read_through_a_link(folder, link, target, path):
    (folder / link).symlink_to(folder.parent / target)

    with pytest.raises(OSError, match=r"neither a file|Not a directory|leads out"):
        collect(folder, path)

    assert not os.listdir(folder.parent / "store/cache")


def test_a_folder_of_outputs_keeps_its_own_links_and_leaves_out_pipes(folder):
    (folder / "out/data").write_text("1")
    (folder / "out/latest").symlink_to("data")
    os.mkfifo(folder / "out/pipe")

    entries = [(one.name, one.kind, one.size, one.content) for one in collect(folder, "out")]

    data = ("data", "file", 1, hashlib.sha256(b"1").hexdigest())
    assert entries == [("", "folder", 0, ""), data, ("latest", "link", 0, "data")]


def test_a_sparse_output_cannot_fill_the_hosts_disk(folder):
    with open(folder / "huge", "wb") as file:
        file.truncate(2**36)

    with pytest.raises(OSError, match="disk limit") as caught:
        collect(folder, "huge")

    assert caught.value.errno == errno.EDQUOT
    assert sorted(os.listdir(folder.parent / "store")) == ["cache", "pins"]


def test_inputs_are_weighed_by_their_blobs_and_not_by_what_their_list_says(folder):
    store = str(folder.parent / "store")

    def keep(data):
        cache.Put(store, digest := hashlib.sha256(data).hexdigest(), 0, data, True).perform()
        return digest

    blob = keep(b"x" * 100_000)
    copies = [trees.Entry(str(at), trees.FILE, 0o600, 1, blob) for at in range(20)]
    listed = keep(trees.dump([trees.Entry("", trees.FOLDER), *copies]))

    with pytest.raises(OSError, match="disk limit"):
        quarters.read_lists(store, {"in": (listed, 1)}, 2**20)


def test_a_trim_spares_what_a_loan_has_claimed(folder):
    store = str(folder.parent / "store")
    (folder / "out/data").write_text("1")
    digest, _ = quarters.Collector(str(folder), store, "0123abcd-7", 2**20).collect("out")

    cache.Trim(store, 0).perform()

    assert cache.has(store, digest)


def test_a_path_too_deep_to_walk_is_refused():
    with pytest.raises(InputError, match="folders deep"):
        guest_job("guest", GuestBatch(tasks=[], folder="a/" * 1500), "/q", PeerConfig())
    with pytest.raises(OSError, match="unsound"):
        trees.load(trees.dump([trees.Entry(("/a" * n)[1:], trees.FOLDER) for n in range(300)]))


def test_with_neither_bubblewrap_nor_an_account_there_is_no_lodging(monkeypatch):
    monkeypatch.setattr(lodging.shutil, "which", lambda *_, **__: None)

    assert "neither bubblewrap nor a guest account" in lodging.Lodging.of(PeerConfig()).flaw()
    assert "neither root nor" in lodging.Lodging.of(PeerConfig(account="root")).flaw()


def config(tmp_path, keys):
    (tmp_path / "config.toml").write_text(f"[peers.bio]\n{keys}")
    return read_config(str(tmp_path / "config.toml"))


def test_only_a_peer_with_a_url_is_a_provider(tmp_path):
    assert "bio" not in config(tmp_path, "trust = 1").providers
    lender = config(tmp_path, 'url = "https://bio.example.org"\ntoken_file = "t"').providers["bio"]
    assert (lender.engine, lender.token_file) == ("peer", str(tmp_path / "t"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('url = "https://bio.example.org"', "takes a token too"),
        ('token_file = "t"', "has no url"),
        ('url = "http://bio.example.org"\ntoken_file = "t"', "not the URL"),
        ('url = "https://bio.example.org:port"\ntoken_file = "t"', "not the URL"),
        ("sandbox = false", "needs an account"),
    ],
)
def test_a_half_made_peer_is_refused_with_its_line(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause) as caught:
        config(tmp_path, keys)
    assert caught.value.origin.line == 2
