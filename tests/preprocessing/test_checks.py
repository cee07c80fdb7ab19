from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from brainlm import Run, check_runs, read_runs
from tests.commands import brainlm, read_output
from tests.recordings import noise, runs_table, save_words, speech, word_response


def listening(seed, strength=0.6, n_targets=20):
    """A run whose targets follow the word rate with either sign."""
    words = speech(seed, 300)
    bold = lfilter([1], [1, -0.5], noise(150, n_targets, seed=seed), axis=0)
    bold += strength * word_response(words, 150)[:, None] * noise(n_targets, seed=99)
    return Run.from_array(f"run{seed}", bold, 2.0, transcript=words)


def shifted(run, seconds):
    words = run.transcript
    return replace(
        run, transcript=replace(words, onsets=words.onsets + seconds, offsets=words.offsets + seconds)
    )


@pytest.mark.parametrize("n_targets", [20, 5000])
def test_aligned_runs_peak_near_five_seconds(n_targets):
    check = check_runs([listening(seed, n_targets=n_targets) for seed in range(3)])
    assert check.problems == check.warnings == ()
    assert check.timing["peak_lag"].between(4, 6).all()


@pytest.mark.parametrize("n_runs", [1, 3])
@pytest.mark.parametrize(("seconds", "word"), [(10, "late"), (-10, "early")])
def test_a_shift_of_ten_seconds_is_caught(seconds, word, n_runs):
    (problem,) = check_runs([shifted(listening(seed), seconds) for seed in range(n_runs)]).problems
    assert any(f"about {size} s too {word}" in problem for size in (9, 10, 11))


def test_one_shifted_run_is_named():
    (problem,) = check_runs([listening(0), shifted(listening(1), 10), listening(2), listening(3)]).problems
    assert "run run1" in problem


@pytest.mark.parametrize(("n_runs", "n_targets"), [(1, 1), (1, 50), (3, 6)])
def test_noise_raises_no_alarm(n_runs, n_targets):
    for first in range(0, 60, 3):
        assert check_runs([listening(first + n, 0, n_targets) for n in range(n_runs)]).problems == ()


def test_repeats_in_one_array_are_not_taken_for_copies(tmp_path):
    run = listening(0)
    np.save(tmp_path / "a.npy", np.stack([run.load(), -run.load()]))
    row = {"bold": "a.npy", "transcript": save_words(tmp_path / "a.tsv", run.transcript), "tr": 2}

    def warnings(*repeats):
        runs = read_runs(runs_table(tmp_path, *(row | {"repeat": repeat} for repeat in repeats)))
        return check_runs(runs, headers_only=True).warnings

    assert warnings(1, 2) == ()
    assert "a.npy (repeat 2) is listed as 2 runs" in warnings(1, 2, 2)[0]


def test_the_command_lists_every_problem_and_still_times_the_other_runs(tmp_path, capfd):
    run = listening(0)
    np.save(tmp_path / "a.npy", run.load())
    save_words(tmp_path / "a.tsv", run.transcript)
    good = {"subject": "<script>", "bold": "a.npy", "transcript": "a.tsv", "tr": 2}
    assert brainlm("check", runs_table(tmp_path, good)) == 0
    assert "<script>\ta\tn/a\t150\t0\t2\t0\t298" in capfd.readouterr().out
    table = runs_table(tmp_path, good | {"start": -10}, good | {"bold": "gone.npy"}, good | {"tr": None})
    assert brainlm("check", table, "--atlas", tmp_path / "no.nii", "-o", tmp_path / "out") == 2
    messages, page = capfd.readouterr().err, (tmp_path / "out/report.html").read_text()
    for part in ("gone.npy", "its TR", "no.nii", "seems shifted"):
        assert part in messages and part in page
    assert "<script>" not in page and "data:image/png" in page
    assert len(read_output(tmp_path / "out/timing.tsv")) == 1


@pytest.mark.parametrize("table", ["lebel/runs.tsv", "lebel/runs_textgrids.tsv", "alice/runs.tsv"])
def test_real_data_passes_until_it_is_shifted(real_data, table):
    runs = read_runs(real_data / table)
    check = check_runs(runs)
    assert check.problems == ()
    assert ["s33" in warning for warning in check.warnings] == [True] * ("alice" in table)
    for seconds in (10, -10):
        assert "seems shifted" in check_runs([shifted(run, seconds) for run in runs[:28]]).problems[0]
