"""`brainlm fetch`, against a server of our own on loopback."""

import pickle
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from brainlm.io.downloads import LEBEL_COMPONENTS, NATURAL_STORIES
from tests.commands import brainlm, read_output

STORIES = {"adollshouse": "train", "wheretheressmoke": "test"}
ONE_STORY = ("lebel-components", "--subject", "UTS03", "--story", "adollshouse")
ONE_PATH = "/data/decoding/UTS03/train/adollshouse.pkl"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files` by path, and breaks off the first `cuts` answers."""
    monkeypatch.setenv("BRAINLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(files={}, cuts=0, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            body = state.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if len(state.asked) <= state.cuts else body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        mirror = f"http://127.0.0.1:{http.server_port}"
        state.fetch = lambda *arguments: brainlm(
            "fetch", *arguments, "-o", tmp_path / "out", "--mirror", mirror
        )
        yield state
        http.shutdown()


@pytest.fixture
def stocked(server, real_data):
    for path in NATURAL_STORIES.checksums:
        server.files[f"/{path}"] = (real_data / "natural_stories" / Path(path).name).read_bytes()
    for story, split in STORIES.items():
        original = real_data / "lebel" / "upstream" / f"{story}.pkl"
        server.files[f"/data/decoding/UTS03/{split}/{story}.pkl"] = original.read_bytes()
    return server


def cached_files(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_every_file_has_a_sum():
    assert (len(NATURAL_STORIES.checksums), len(LEBEL_COMPONENTS.checksums)) == (2, 298)
    for source in (NATURAL_STORIES, LEBEL_COMPONENTS):
        assert all(re.fullmatch("[0-9a-f]{64}", value) for value in source.checksums.values())


def test_natural_stories_are_realigned_and_credited(stocked, real_data, tmp_path, capsys):
    assert stocked.fetch("natural-stories") == 0
    for name in ("all_stories.tok", "processed_wordinfo.tsv", "wordinfo_realigned.tsv"):
        assert_frame_equal(
            read_output(tmp_path / "out" / name), read_output(real_data / "natural_stories" / name)
        )
    for notice in (capsys.readouterr().err, (tmp_path / "out" / "SOURCE.txt").read_text()):
        assert all(part in notice for part in ("CC BY-NC-SA 4.0", "Futrell", "inferred"))

    assert stocked.fetch("natural-stories") == 0
    assert len(stocked.asked) == 2


def test_components_become_arrays_transcripts_and_runs(stocked, real_data, tmp_path):
    assert stocked.fetch(*ONE_STORY, "--story", "wheretheressmoke") == 0
    out, expected = tmp_path / "out", real_data / "lebel"
    for story in STORIES:
        bold, transcript = f"UTS03/{story}.npy", f"transcripts/{story}.tsv"
        np.testing.assert_array_equal(np.load(out / bold), np.load(expected / bold), strict=True)
        assert (out / transcript).read_text() == (expected / transcript).read_text()
    runs = (out / "runs.tsv").read_text().splitlines()
    assert len(runs) == 3 and set(runs) <= set((expected / "runs.tsv").read_text().splitlines())
    assert not list(out.rglob("*.pkl"))


def test_a_cut_download_leaves_nothing_and_can_be_repeated(stocked, tmp_path, capsys):
    stocked.cuts = 2
    assert stocked.fetch(*ONE_STORY) == 1
    assert "could not be downloaded" in capsys.readouterr().err
    assert not (tmp_path / "out").exists() and not cached_files(tmp_path)
    assert stocked.fetch(*ONE_STORY) == 0


def test_a_damaged_copy_in_the_cache_is_fetched_again(stocked, tmp_path):
    assert stocked.fetch(*ONE_STORY) == 0
    (cached,) = cached_files(tmp_path)
    cached.write_bytes(b"damaged")
    assert stocked.fetch(*ONE_STORY) == 0
    assert cached.read_bytes() == stocked.files[ONE_PATH]


def test_a_pickle_with_the_wrong_sum_is_never_opened(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pandas.read_pickle", lambda path: pytest.fail("opened"))
    server.files[ONE_PATH] = pickle.dumps("another file")
    assert server.fetch(*ONE_STORY) == 2
    assert "SHA-256" in capsys.readouterr().err
    assert not (tmp_path / "out").exists() and not cached_files(tmp_path)


def test_an_unknown_story_is_refused_before_any_request(server, capsys):
    assert server.fetch("lebel-components", "--story", "adolshouse") == 2
    assert "Did you mean 'adollshouse'" in capsys.readouterr().err
    assert not server.asked
