"""Studies: the same tables however they are run, and no work done twice or lost."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from brainlm import InputError, LanguageModel, run_study, sample_folder
from brainlm.encoding import problem
from brainlm.io import records
from brainlm.io.archive import write_archive
from brainlm.io.cache import ArrayCache
from brainlm.study import encode
from brainlm.study.data import Dataset
from brainlm.study.file import read_study
from brainlm.study.run import list_jobs
from tests.commands import brainlm, read_output
from tests.studies import listening, smooth_noise, write_runs
from tests.tiny_models import tiny_model
from tests.trial_studies import responses, sentences, write_trials

ENCODING = 'models = ["tiny"]\n[data]\npath = "runs.tsv"\n[[encode]]\nlayers = [1, 2]\ncontext = 24\n'
SUBJECTS = ("a", "b", "c", "d")


@pytest.fixture(scope="module")
def template(tiny_lm, tiny_folder, tmp_path_factory):
    """Subjects a and b share a design; c and d have their own confounds."""
    folder, rng = tmp_path_factory.mktemp("template"), np.random.default_rng(0)
    shutil.copytree(tiny_folder, folder / "tiny")
    bolds, stories = listening(tiny_lm, n_stories=4, n_targets=12)
    tables = []
    for name in SUBJECTS:
        (folder / name).mkdir()
        own = [bold + smooth_noise(rng, *bold.shape) for bold in bolds]
        rows = pd.read_csv(write_runs(folder / name, own, stories, subject=name), sep="\t")
        rows[["bold", "transcript"]] = f"{name}/" + rows[["bold", "transcript"]]
        if name in "cd":
            pd.DataFrame({"x": rng.normal(size=120)}).to_csv(folder / name / "motion.tsv", index=False)
            rows["confounds"] = f"{name}/motion.tsv"
        tables.append(rows)
    pd.concat(tables).to_csv(folder / "runs.tsv", sep="\t", index=False)
    (folder / "study.toml").write_text(ENCODING)
    assert run_study(folder / "study.toml", folder / "serial") == []
    return folder


@pytest.fixture
def study(template, tmp_path):
    shutil.copytree(template, tmp_path / "study", ignore=shutil.ignore_patterns("serial"))
    return tmp_path / "study/study.toml"


def assert_same_tables(out, template):
    for name in ("scores", "regions", "layers"):
        ours, serial = (read_output(each / f"encode/tiny/{name}.tsv") for each in (out, template / "serial"))
        pd.testing.assert_frame_equal(ours, serial, atol=1e-5, rtol=1e-3)


def fitted(out):
    """When each subject's model was written."""
    return {
        path.parent.name: path.stat().st_mtime_ns for path in out.glob("encode/tiny/subjects/*/*_model.npz")
    }


def to_do(study, out):
    return [
        Path(row.job).name for row in list_jobs(read_study(study), out).itertuples() if row.status != "done"
    ]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_study_gives_the_single_commands_tables(template, tmp_path):
    options = ("-m", template / "tiny", "--layers", "1,2", "--context", 24)
    assert brainlm("encode", template / "runs.tsv", *options, "-o", tmp_path / "encode/tiny") == 0
    assert_same_tables(tmp_path, template)
    assert "group" in set(read_output(tmp_path / "encode/tiny/regions.tsv").subject)


def test_equal_designs_share_decompositions(study, tmp_path, monkeypatch):
    calls, fit_ridge = [], problem.fit_ridge
    monkeypatch.setattr(
        problem, "fit_ridge", lambda *a, **k: calls.append(a[2].shape[1]) or fit_ridge(*a, **k)
    )
    run_study(study, tmp_path / "out")
    assert calls == [24] * 3 + [12] * 6  # Two layers and the controls, for a with b, then c and d.


def test_only_what_changed_is_redone(study, tmp_path, capsys):
    out, folder = tmp_path / "out", study.parent
    assert brainlm("run", study, "-o", out, "--dry-run") == 0
    assert capsys.readouterr().out.count("to do") == 4
    assert not out.exists()
    run_study(study, out)
    before, regions = fitted(out), (out / "encode/tiny/regions.tsv").read_text()
    assert to_do(study, out) == []

    np.save(folder / "a/run0.npy", -np.load(folder / "a/run0.npy"))
    rows = pd.read_csv(folder / "runs.tsv", sep="\t")
    rows.assign(start=np.where(rows.subject == "c", 1.0, 0.0)).to_csv(
        folder / "runs.tsv", sep="\t", index=False
    )
    assert to_do(study, out) == ["a", "c"]
    run_study(study, out)
    assert [name for name in SUBJECTS if fitted(out)[name] != before[name]] == ["a", "c"]
    assert (out / "encode/tiny/regions.tsv").read_text() != regions

    (out / "encode/tiny/subjects/d/d_model.npz").unlink()
    assert to_do(study, out) == ["d"]
    study.write_text(ENCODING.replace("24", "25"))
    assert len(to_do(study, out)) == 4
    study.write_text(ENCODING)
    tiny_model(folder / "tiny", seed=1)
    assert len(to_do(study, out)) == 4


def test_bad_and_empty_subjects_do_not_stop_the_others(study, tmp_path, capsys):
    folder = study.parent
    (folder / "c/run1.npy").unlink()
    (folder / "a/run1.npy").write_bytes((folder / "a/run1.npy").read_bytes()[:-80])
    np.save(folder / "d/run2.npy", np.zeros((120, 12)))
    assert brainlm("run", study, "-o", tmp_path / "out") == 2
    errors = capsys.readouterr().err
    assert "a/run1.npy" in errors
    assert "c/run1.npy" in errors
    assert set(read_output(tmp_path / "out/encode/tiny/regions.tsv").subject) == {"b"}
    assert "no usable target" in (tmp_path / "out/encode/tiny/exclusions.tsv").read_text()
    assert "2 of 4 jobs failed" in (tmp_path / "out/report.html").read_text()


def test_a_full_disk_and_damaged_files_lose_nothing(study, template, tmp_path, monkeypatch):
    def full(path, *arguments):
        write_archive(path, *arguments)
        if path.name.startswith("b"):
            raise OSError(errno.ENOSPC, "No space left on device")

    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(encode, "write_archive", full)
        [failure] = run_study(study, out)
    assert "No space" in failure.why
    assert sorted(fitted(out)) == ["a", "c", "d"]
    for path in [*ArrayCache().entries(), *out.glob(".brainlm/*.result")]:
        path.write_bytes(path.read_bytes()[:99])
    assert run_study(study, out) == []
    assert_same_tables(out, template)


def command(study, out, *options):
    return subprocess.Popen([sys.executable, "-m", "brainlm", "run", study, "-o", out, *map(str, options)])


def test_a_killed_run_resumes_while_another_study_shares_its_cache(study, template, tmp_path, monkeypatch):
    monkeypatch.setenv("BRAINLM_CACHE", str(tmp_path / "cache"))
    out = tmp_path / "out"
    process, other = command(study, out), command(study, tmp_path / "other")
    wait_for(lambda: list(out.glob(".brainlm/*.done")))
    process.kill()
    process.wait()
    finished = {name: when for name, when in fitted(out).items() if name not in to_do(study, out)}
    assert 0 < len(finished) < 4
    assert run_study(study, out) == []
    assert finished.items() <= fitted(out).items()
    assert not list(out.rglob(".partial-????????????"))
    assert other.wait() == 0
    assert_same_tables(out, template)
    assert_same_tables(tmp_path / "other", template)


def test_joblib_survives_a_killed_worker(study, template, tmp_path):
    out = tmp_path / "out"
    process = command(study, out, "--jobs", 2)
    wait_for(lambda: list(out.glob(".brainlm/*.done")))
    workers = [
        each for each in psutil.Process(process.pid).children() if "LokyProcess" in str(each.cmdline())
    ]
    assert len(workers) == 2
    workers[0].kill()
    assert process.wait() == 0
    assert_same_tables(out, template)


def test_dask_survives_a_killed_worker(study, template, tmp_path):
    from distributed import Client, LocalCluster

    out = tmp_path / "out"
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        pids = client.run(os.getpid)

        def kill_a_busy_worker():
            wait_for(lambda: list(out.glob(".brainlm/*.done")))
            os.kill(pids[max(pids, key=lambda worker: len(client.processing()[worker]))], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        assert brainlm("run", study, "-o", out, "--scheduler", cluster.scheduler_address) == 0
        killer.join()
    assert_same_tables(out, template)


def test_slurm_workers_are_started_through_sbatch(study, template, tmp_path, monkeypatch):
    """A stand-in for SLURM runs the job script on this machine."""
    import dask

    script = tmp_path / "job.sh"
    scripts = {
        "sbatch": f'cp "$1" {script}; setsid bash {script} >/dev/null 2>&1 & echo $! | tee {tmp_path}/job.id',
        "scancel": "kill -- -$1",
    }
    for name, line in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{line}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    study.write_text(
        ENCODING + '[slurm]\njobs = 1\ncores = 2\nmemory = "4GB"\nqueue = "short"\ninterface = "lo"\n'
    )
    assert run_study(study, tmp_path / "out") == []
    assert all(part in script.read_text() for part in ("-p short", "--cpus-per-task=2", "--nthreads 1"))
    assert_same_tables(tmp_path / "out", template)

    def end_the_worker():
        wait_for(lambda: list(tmp_path.glob("cut/.brainlm/*.done")))
        os.killpg(int((tmp_path / "job.id").read_text()), signal.SIGKILL)

    killer = threading.Thread(target=end_the_worker)
    killer.start()
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}):
        lost = run_study(study, tmp_path / "cut")
    killer.join()
    assert lost and all("walltime" in failure.why for failure in lost)
    assert len(lost) == len(to_do(study, tmp_path / "cut")) < 4

    (tmp_path / "sbatch").write_text("#!/bin/bash\necho invalid partition >&2; exit 1\n")
    with pytest.raises(InputError, match="invalid partition"):
        run_study(study, tmp_path / "refused")
    study.write_text(study.read_text().replace("4GB", "plenty"))
    with pytest.raises(InputError, match="memory"):
        run_study(study, tmp_path / "refused")


def test_a_study_of_trials_gives_the_single_commands_tables(tiny_lm, tiny_folder, tmp_path):
    texts = sentences(100)
    table = write_trials(tmp_path, responses(tiny_lm, texts, 8), texts, 12)
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text(
        f'models = ["{tiny_folder}"]\nseed = 3\n[data]\npath = "runs.tsv"\n'
        '[encode]\nlayers = [1]\nfeatures = ["shuffled"]\n'
        '[decode]\nlayers = [1]\nbeam = 2\nembedder = "words"\n'
    )
    assert run_study(study, out) == []
    shared = table, "-m", tiny_folder, "--layers", 1, "--seed", 3
    for command, *options in (
        ("encode", "--features", "shuffled"),
        ("decode", "--beam", 2, "--embedder", "words"),
    ):
        assert brainlm(command, *shared, *options, "-o", tmp_path / command) == 0
        folders = out / command / tiny_folder.name, tmp_path / command
        pd.testing.assert_frame_equal(*(read_output(each / "scores.tsv") for each in folders), atol=1e-5)
    assert '"feature_seed": 3' in (out / "encode" / tiny_folder.name / "provenance.json").read_text()
    assert "The true text was ranked" in (out / "report.html").read_text()
    assert to_do(study, out) == []
    # Each is its field's default, but not the one that decoding trials takes.
    written = study.read_text()
    for section, line in (("[decode]", "prior_weight = 0.1"), ("[data]", "high_pass = 0.0078125")):
        study.write_text(written.replace(section, f"{section}\n{line}"))
        assert len(to_do(study, out)) == 1
    study.write_text(written)
    (tmp_path / "test.tsv").write_text(
        (tmp_path / "test.tsv").read_text().replace(texts[-1], texts[-1].upper())
    )
    assert len(to_do(study, out)) == 2


def test_a_fitted_decoder_of_trials_needs_only_bold(tiny_lm, tiny_folder, tmp_path):
    texts = sentences(60)
    table = write_trials(tmp_path, responses(tiny_lm, texts, 8), texts, 6)
    options = "--layers", 1, "--beam", 2, "--embedder", "words"
    assert brainlm("decode", table, "-m", tiny_folder, *options, "-o", tmp_path / "fit") == 0
    (tmp_path / "new.tsv").write_text("bold\ntest.npy\n")
    study = tmp_path / "study.toml"
    study.write_text(f'models = ["{tiny_folder}"]\n[data]\npath = "new.tsv"\n[decode]\nfitted = "fit"\n')
    assert run_study(study, tmp_path / "out") == []
    [decoded] = tmp_path.glob("out/**/subject_test.tsv")
    assert list(read_output(decoded).decoded) == list(read_output(tmp_path / "fit" / decoded.name).decoded)


def test_every_path_is_relative_to_the_file(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('[data]\npath = "runs.tsv"\nlocaliser = "{subject}.nii"\n[encode]\nname = ""\n')
    study = read_study(path)
    assert study.data.localiser == str(tmp_path / "{subject}.nii") and study.analyses[0].name == "encode"


@pytest.mark.parametrize(
    "options", [("--device", "gpu"), ("--context", 99999), ("-m", "random", "--features", "surprisal")]
)
def test_bad_options_are_refused_before_any_recording_is_loaded(template, tmp_path, monkeypatch, options):
    monkeypatch.setattr(Dataset, "subjects", None)
    assert brainlm("encode", template / "runs.tsv", "-m", template / "tiny", *options, "-o", tmp_path) == 2


def test_all_three_analyses_with_two_models(study, tmp_path):
    tiny_model(study.with_name("other"), seed=1)
    study.write_text(
        ENCODING.replace('"tiny"', '"tiny", "other"').replace(
            "[[encode]]", 'subjects = ["a", "c"]\n[[encode]]'
        )
        + '[decode]\nlayers = [1]\nbeam = 2\nembedder = "words"\n'
        + f'[[reading-times]]\ntable = "{sample_folder() / "reading_times.tsv"}"\nrt = "rt"\n'
    )
    out = tmp_path / "out"
    assert run_study(study, out) == []
    assert set(read_output(out / "encode/pairs.tsv").subject) == {"a", "c", "group"}
    assert set(read_output(out / "decode/other/scores.tsv").subject) == {"a", "c"}
    assert len(read_output(out / "reading-times/models.tsv")) == 2
    report = (out / "report.html").read_text()
    assert "encode: Comparison" in report
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LanguageModel, "analyse", None)
        assert run_study(study, out) == []
    assert (out / "report.html").read_text() == report


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("layers", "layer", r"\[encode\]: Unknown key 'layer'. Did you mean 'layers'"),
        ("models", "model", "Did you mean 'models'"),
        ("[[encode]]", "[[encoding]]", "Did you mean 'encode'"),
        ("path", "pth", "Did you mean 'path'"),
        ("24", '"long"', r"\[encode\]: context cannot be 'long': .*integer"),
        ("[1, 2]", "[1, 7]", "layer of"),
        ("24", "", "not valid TOML.*line 6"),
        ("[[encode]]", "[[encode]]\n[[encode]]", "both called 'encode'"),
    ],
)
def test_mistakes_in_the_file_are_named(study, tmp_path, old, new, message):
    study.write_text(ENCODING.replace(old, new))
    with pytest.raises(InputError, match=message):
        run_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("pipelines/*.toml")), ids=lambda path: path.stem
)
def test_the_worked_studies_are_valid(path):
    assert read_study(path).analyses


def test_a_record_can_name_no_foreign_class(tmp_path):
    write_archive(tmp_path / "x", "record", {"value": ["object", "subprocess", "Popen", ["dict", []]]}, {})
    with pytest.raises(InputError, match="not a result of brainlm"):
        records.read_record(tmp_path / "x")


def test_clearing_the_cache_keeps_other_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BRAINLM_CACHE", str(tmp_path))
    ArrayCache().write("a" * 64, np.zeros(3))
    (tmp_path / "features/aa/mine.npz").touch()
    assert brainlm("cache", "--clear") == 0
    assert "deleted 1 entries" in capsys.readouterr().out
    assert [path.name for path in tmp_path.rglob("*.npz")] == ["mine.npz"]
