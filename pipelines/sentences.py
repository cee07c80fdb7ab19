"""Fits an encoding model to one response per sentence, then finds each test sentence from its response.

python pipelines/sentences.py [RUNS_TABLE]

The table needs a `trials` column and a `split`. By default it is the simulated picture study, whose captions
stand in for sentences.
"""

import sys

import numpy as np

import brainlm

data = sys.argv[1] if len(sys.argv) > 1 else brainlm.sample_folder() / "pictures"
lm = brainlm.LanguageModel("openai-community/gpt2")
for subject in brainlm.load_subjects(data):
    result = brainlm.EncodingModel(lm).fit(subject).result_
    print(f"{subject.name}: layer {result.layer} and pooling {result.pooling!r}, chosen on training trials")
    print(result.regions[["region", "r", "r_baseline", "r_gain", "q_gain", "ceiling"]].to_string(index=False))

    decoder = brainlm.TrialDecoder(lm, layers=[result.layer], pooling=result.pooling).fit(subject)
    for run in (run for run in subject.runs if run.run.tested):
        decoded = decoder.decode(run, describe=False)
        candidates = np.unique(decoded.trials.texts)
        best = candidates[decoder.log_likelihoods(candidates, decoded.values).argmax(axis=1)]
        print(f"{run.run.name}: {np.mean(best == decoded.trials.texts):.0%} right among {len(candidates)}")
