"""The analyses that interpret a fit, from the command line to files and the report."""

import json
import re

import nibabel as nib
import numpy as np
import pytest

from brainlm import (
    EncodingModel,
    InputError,
    Run,
    load_model,
    prepare_subject,
    read_transcript,
    sample_folder,
)
from brainlm.data.trials import Trials
from brainlm.encoding.findings import TABLES
from brainlm.preprocessing.settings import PreprocessingSettings
from tests.commands import brainlm, read_output
from tests.studies import VOCABULARY

pytestmark = pytest.mark.filterwarnings("error")


def test_every_analysis_on_the_sample(tiny_folder, tmp_path):
    sample = sample_folder()
    status = brainlm(
        *("encode", sample / "runs.tsv", "-m", tiny_folder, "-o", tmp_path, "--hrf", "--seed", 3),
        *("--atlas", sample / "atlas.nii.gz", "--labels", sample / "labels.tsv", "--layers", "0,2"),
        *("--features", "syntax,semantics", "--contexts", "2,16", "--distances", "4", "--region-means"),
        *("--analyses", "predictability,context,forecast,lens,heads,phrases"),
    )
    assert status == 0
    tables = {name: read_output(tmp_path / f"{name}.tsv") for name in TABLES}
    partition = tables["partition"]
    assert list(partition.columns[:3]) == ["subject", "region", "feature"]
    assert set(partition["subject"]) == {"sim01", "sim02", "group"}
    assert partition[["r2_alone", "r2_unique", "q_alone", "q_unique"]].notna().all(axis=None)

    atlas, labels = nib.load(sample / "atlas.nii.gz").get_fdata(), read_output(sample / "labels.tsv")
    inside = atlas == labels.set_index("name")["index"]["early_layer"]
    for name, table, rows, column in (
        ("r2_unique_semantics", "partition_targets", "feature == 'semantics'", "r2_unique"),
        ("preferred_layer", "preferred_targets", "of == 'layer'", "best"),
    ):
        [value] = tables[table].query(f"subject == 'sim02' and region == 'early_layer' and {rows}")[column]
        painted = nib.load(tmp_path / f"sim02_{name}.nii.gz").get_fdata()[inside]
        assert np.nanmedian(painted) == pytest.approx(value, abs=1e-5)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    titles = "Preferred layer|Syntax and semantics|Predictability|Phrases|Timescale|Forecast"
    titles += "|Logit lens|Attention heads"
    assert len(re.findall(f"<h2[^>]*>({titles})</h2>", page)) == 8
    for phrase in ("Hanover Tagger", "used later words", "windows of 2, 16 tokens", "shared one penalty"):
        assert phrase in page
    assert '"feature_seed": 3' in json.dumps(json.loads((tmp_path / "provenance.json").read_text()))
    told = read_transcript(sample / "transcripts/ferry_simulated.tsv")
    assert np.isfinite(load_model(tmp_path / "sim01_model.npz").predict(told)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--analyses", "lense"], "'lens'"), (["--contexts", "2,4"], "Add --analyses context")],
)
def test_a_mistyped_analysis_is_refused(tiny_folder, tmp_path, capsys, options, message):
    assert brainlm("encode", sample_folder() / "runs.tsv", "-m", tiny_folder, "-o", tmp_path, *options) == 2
    assert message in capsys.readouterr().err


def test_trials(tiny_lm):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(VOCABULARY, 5)) for _ in range(150)]
    read = tiny_lm.analyse([text.split() for text in texts], surprisal=True)
    bits = np.array([each["surprisal"].mean() for each in read])
    bold = np.column_stack([bits / bits.std(), 0 * bits]) + 0.3 * rng.normal(size=(150, 2))
    run = Run.from_trials("run", bold, Trials(texts), ("surprised", "noise"))
    person = prepare_subject([run], PreprocessingSettings())
    model = EncodingModel(
        tiny_lm, features=["syntax", "lens:3"], layers=[1, 2], pooling="mean", analyses=["heads"]
    )
    tables = model.fit(person).result_.tables
    assert tables["partition"].query("q_unique < 0.01")[["region", "feature"]].values.tolist() == [
        ["surprised", "lens:3"]
    ]
    assert len(tables["heads"]) == 8
    with pytest.raises(InputError, match="needs timed words"):
        EncodingModel(tiny_lm, analyses=["predictability"]).fit(person)
