"""The search against the procedure of Tang et al. (2023), written plainly, on LeBel UTS03."""

import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from brainlm import TextDecoder, load_subjects
from brainlm.features.resampling import response_weights

LAYER, BEAM, N_TIMED_WORDS = 8, 200, 3


@torch.no_grad()
def published_step(model, tokenizer, allowed, common, beam, times, run, weights, precision):
    """One word. A hypothesis is its tokens, their features and its score; `times` end with the new word's."""
    n_recent = int(np.sum(times[:-1] > times[-1] - 8))
    logits = model(torch.tensor([tokens[-n_recent:] for tokens, _, _ in beam]), logits_to_keep=1).logits[
        :, -1
    ]
    candidates = []
    for parent, row in enumerate(logits[:, allowed].softmax(1)):
        values, order = row.sort(descending=True)
        nucleus = allowed[order[(values.cumsum(0) - values < 0.9) & (values >= 0.1 * values[0])]].tolist()
        candidates += [
            (parent, token)
            for token in nucleus
            if token in common or token not in beam[parent][0][-n_recent:]
        ]
    contexts = torch.tensor([[*beam[parent][0][-5:], token] for parent, token in candidates])
    features = torch.cat(
        [
            model.transformer(batch, output_hidden_states=True).hidden_states[LAYER][:, -1]
            for batch in contexts.split(512)
        ]
    )
    affected = (run.times > times[-1] + 2) & (run.times <= times[-1] + 8)
    kernel = torch.tensor(response_weights(times, run.times[affected], 2.0, (2.0, 4.0, 6.0, 8.0)).toarray())
    history = kernel[:, :-1] @ torch.stack([past for _, past, _ in beam])
    design = history[[parent for parent, _ in candidates]] + kernel[:, -1:] * features[:, None]
    residuals = (
        torch.tensor(run.bold[affected]) - design.view(len(candidates), int(affected.sum()), -1) @ weights
    )
    scores = -((residuals @ precision) * residuals).sum(dim=(1, 2)) / 2
    survivors, n_children = [], np.zeros(len(beam))
    for index in scores.argsort(descending=True).tolist():
        parent, token = candidates[index]
        if n_children[parent] < 5 and len(survivors) < BEAM:
            n_children[parent] += 1
            tokens, past, _ = beam[parent]
            survivors.append(([*tokens, token], torch.cat([past, features[index, None]]), scores[index]))
    return survivors


def published_seconds_per_word(decoder, run):
    """From a full beam of 30-word texts. It gets our weights, over our few directions."""
    model, tokenizer = (
        kind.from_pretrained(decoder.lm.name) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    lexicon, channel = decoder.trained_.lexicon, decoder.trained_.channel
    spelled = tokenizer([f" {word}" for word in lexicon.words]).input_ids
    heard = [spelled[word][0] for word in lexicon.heard if len(spelled[word]) == 1]
    allowed, counts = torch.tensor(heard).unique(return_counts=True)
    common = set(allowed[counts.topk(100).indices].tolist())
    beam = [(heard[30 * k : 30 * k + 30], torch.zeros(30, 768), 0.0) for k in range(BEAM)]
    weights = torch.tensor(decoder.trained_.readout.weights[: 4 * 768], dtype=torch.float32)
    run = replace(run, bold=channel.project(run.bold[:, decoder.trained_.selected]).astype("f4"))
    start = time.perf_counter()
    for word in range(N_TIMED_WORDS):
        times = run.run.transcript.midpoints[100 : 131 + word]
        beam = published_step(
            model, tokenizer, allowed, common, beam, times, run, weights, torch.eye(weights.shape[1])
        )
    return (time.perf_counter() - start) / N_TIMED_WORDS


def main():
    table = Path(os.environ["BRAINLM_TEST_DATA"]) / "lebel/runs.tsv"
    [subject] = load_subjects(table, subjects=["UTS03"], high_pass=0)
    decoder = TextDecoder("openai-community/gpt2", layers=[LAYER]).fit(subject)
    run = next(run for run in subject.runs if run.run.name == "wheretheressmoke")
    theirs = published_seconds_per_word(decoder, run)
    print("| Recording | Search | Faster than real time | Per word | Published procedure | Ratio |")
    print("|---|---|---|---|---|---|")
    for n_volumes in (len(run.volumes) // 10, len(run.volumes)):
        rows = slice(n_volumes)
        excerpt = replace(
            run,
            run=replace(run.run, n_volumes=n_volumes),
            volumes=run.volumes[rows],
            bold=run.bold[rows],
            nuisance=run.nuisance[rows, :1],
        )
        start = time.perf_counter()
        n_words = len(decoder.decode(excerpt).words)
        seconds = time.perf_counter() - start
        print(
            f"| {2 * n_volumes} s | {seconds:.1f} s | {2 * n_volumes / seconds:.1f}x "
            f"| {1e3 * seconds / n_words:.0f} ms "
            f"| {theirs:.1f} s per word | {theirs * n_words / seconds:.0f}x |"
        )


if __name__ == "__main__":
    main()
