"""`brainlm encode` as one would write it with transformers, nilearn and himalaya: RUNS SUBJECT OUT."""

import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.scoring import correlation_score
from nilearn.signal import clean
from scipy import stats
from sklearn.model_selection import LeaveOneGroupOut
from transformers import AutoModel, AutoTokenizer
from wordfreq import zipf_frequency

warnings.simplefilter("ignore")
set_backend("torch")  # Its fastest for a few hundred targets.
table, subject, out = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
runs = pd.read_csv(table, sep="\t").query("subject == @subject").sort_values("split", ascending=False)
model, tokenizer = (kind.from_pretrained("openai-community/gpt2") for kind in (AutoModel, AutoTokenizer))


@torch.no_grad()
def activations(words):
    encoded = tokenizer(" ".join(words), return_offsets_mapping=True)
    ends = np.cumsum([len(word) + 1 for word in words]) - 1
    ids, bos = encoded.input_ids, tokenizer.bos_token_id
    starts = range(0, max(1, len(ids) - 31), 64)
    windows = torch.tensor([([bos, *ids[start : start + 95]] + [bos] * 95)[:96] for start in starts])
    outputs = [model(batch, output_hidden_states=True, use_cache=False) for batch in windows.split(12)]
    hidden = torch.cat([torch.stack(output.hidden_states) for output in outputs], dim=1).numpy()
    tokens = np.searchsorted([end for _, end in encoded.offset_mapping], ends)
    window = np.maximum(tokens - 31, 0) // 64
    return hidden[:, window, 1 + tokens - 64 * window]


def cleaned(values, standardize=None):
    return clean(values, t_r=2, filter="cosine", high_pass=1 / 128, standardize=standardize).astype("f4")


texts = [pd.read_csv(table.parent / name, sep="\t", keep_default_na=False) for name in runs.transcript]
bolds = [cleaned(np.load(table.parent / name).astype("f4"), "zscore_sample") for name in runs.bold]
layers = [activations(list(text.word)) for text in texts]
lags = [
    (start + 2 * np.arange(len(bold))[:, None] - np.array((text.onset + text.offset) / 2)) / 2
    for start, bold, text in zip(runs.start, bolds, texts, strict=True)
]
kernels = [
    [(np.sinc(x - d) * np.sinc((x - d) / 3) * (abs(x - d) < 3)).astype("f4") for d in (1, 2, 3, 4)]
    for x in lags
]


def design(values):
    return np.vstack(
        [cleaned(np.hstack([k @ each for k in own])) for own, each in zip(kernels, values, strict=True)]
    )


controls = design(
    [np.float32([(1, len(word), zipf_frequency(word, "en")) for word in text.word]) for text in texts]
)
bold, groups = np.vstack(bolds), np.repeat(range(len(bolds)), list(map(len, bolds)))
train = (runs.split == "train").to_numpy()[groups]
folds, inverse = (
    list(LeaveOneGroupOut().split(groups[train], groups=groups[train])),
    np.linalg.pinv(controls[train]),
)
baseline = controls @ (inverse @ bold[train])
fits = []
for layer in range(13):
    words = np.vstack([each[layer] for each in layers[:-1]])
    features = design([(each[layer] - words.mean(axis=0)) / words.std(axis=0) for each in layers])
    features -= controls @ (inverse @ features[train])
    features /= np.sqrt(np.square(features[train]).sum(axis=1).mean())
    ridge = KernelRidgeCV(np.logspace(-2, 5, 20), cv=folds, solver_params={"n_alphas_batch": 1})
    ridge.fit(features[train], (bold - baseline)[train])
    fits.append((float(ridge.cv_scores_.sum()), np.asarray(ridge.predict(features[~train]))))

recorded, base, extra = bold[~train], baseline[~train], max(fits, key=lambda fit: fit[0])[1]
null = np.array(
    [correlation_score(recorded, base + np.roll(extra, shift, axis=0)) for shift in range(len(extra))]
)
p = stats.norm.sf(null[0], null.mean(axis=0), null.std(axis=0))
scores = {
    "r": null[0],
    "r_baseline": correlation_score(recorded, base),
    "q_gain": stats.false_discovery_control(p),
}
out.mkdir()
pd.DataFrame(scores).to_csv(out / "scores.tsv", sep="\t")
plt.plot([float(correlation_score(recorded, base + fit[1]).mean()) for fit in fits])
plt.savefig(out / "layers.png")
(out / "report.html").write_text('<img src="layers.png">' + pd.DataFrame(scores).describe().to_html())
