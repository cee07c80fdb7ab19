"""GPT-2 through brainlm against plain transformers and minicons, in float32. Needs BRAINLM_TEST_DATA."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

from brainlm.lm.model import DEFAULT_MODEL, LanguageModel
from brainlm.lm.windows import Windows

BATCH_SENTENCES, BATCH_TOKENS = 64, 1024


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def plain_story(model, tokenizer, words, context):
    """Every layer, plain surprisal and entropy, in brainlm's windows. Returns the surprisal."""
    pieces = tokenizer([" " * (index > 0) + word for index, word in enumerate(words)]).input_ids
    ids, edges = np.concatenate(pieces), np.cumsum([0, *map(len, pieces)])
    windows, step = Windows.of(context).cover(len(ids)), max(1, BATCH_TOKENS // context)
    layers, nats, entropy = [], [], []
    for batch in (windows[index : index + step] for index in range(0, len(windows), step)):
        rows = [torch.tensor([tokenizer.bos_token_id, *ids[start:stop]]) for start, _, stop in batch]
        inputs = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        output = model(inputs, output_hidden_states=True, use_cache=False)
        for row, (start, first, stop) in enumerate(batch):
            layers.append(
                torch.stack([h[row, 1 + first - start : 1 + stop - start] for h in output.hidden_states])
            )
            log_p = output.logits[row, first - start : stop - start].log_softmax(1)
            nats.append(-log_p[np.arange(stop - first), ids[first:stop]])
            entropy.append(-(log_p.exp() * log_p).sum(1))
    torch.cat(layers, dim=1)[:, edges[1:] - 1]
    return np.add.reduceat(torch.cat(nats).numpy(), edges[:-1]) / np.log(2)


def pass_per_word(model, tokenizer, words, context, n_sampled=20):
    """Seconds for the story, scaled up from evenly spaced words."""
    stops = np.linspace(1, len(words), n_sampled).astype(int)
    windows = [tokenizer.encode(" ".join(words[:stop]))[1 - context :] for stop in stops]
    inputs = [torch.tensor([[tokenizer.bos_token_id, *window]]) for window in windows]
    seconds, _ = timed(
        lambda: [model(ids, output_hidden_states=True).logits[0, -2].log_softmax(0) for ids in inputs]
    )
    return seconds * len(words) / n_sampled


def sorted_batches(model, tokenizer, sentences):
    ids = [torch.tensor([tokenizer.bos_token_id, *each]) for each in tokenizer(sentences).input_ids]
    order, result = np.argsort([len(each) for each in ids]), np.empty(len(ids))
    for batch in np.split(order, range(BATCH_SENTENCES, len(ids), BATCH_SENTENCES)):
        padded = torch.nn.utils.rnn.pad_sequence([ids[index] for index in batch], True, -100)
        logits = model(padded.clamp_min(0), use_cache=False).logits
        targets = torch.nn.functional.pad(padded[:, 1:], (0, 1), value=-100)
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        result[batch] = -losses.view(len(batch), -1).sum(1)
    return result


def with_minicons(scorer, sentences):
    batches = (
        sentences[first : first + BATCH_SENTENCES] for first in range(0, len(sentences), BATCH_SENTENCES)
    )
    return np.concatenate(
        [scorer.sequence_score(b, lambda x: x.sum().item(), bos_token=True) for b in batches]
    )


def search_step(lm, words, n_steps=100, width=35):
    """Mean milliseconds for a step of a random beam search: the next-word distributions and one word each."""
    random, tree = np.random.default_rng(0), lm.prefix_tree(8)
    nodes, firsts = [tree.root], tree.first_tokens(words)
    start = time.perf_counter()
    for _ in range(n_steps):
        tree.next_log_probabilities(nodes, firsts)
        parents = [nodes[index] for index in random.integers(len(nodes), size=width) // 2]
        nodes = tree.extend(parents, random.choice(words, width).tolist()).nodes[:30]
        tree.keep(nodes)
    return 1000 * (time.perf_counter() - start) / n_steps, tree.n_forward_tokens / n_steps


@torch.inference_mode()
def main():
    from minicons.scorer import IncrementalLMScorer

    data = Path(os.environ["BRAINLM_TEST_DATA"])
    table = pd.read_csv(
        data / "natural_stories" / "all_stories.tok", sep="\t", quoting=3, keep_default_na=False
    )
    story = table.query("item == 1")["word"].tolist()
    lines = (data / "blimp" / "determiner_noun_agreement_1.jsonl").read_text().splitlines()
    pairs = [json.loads(line)[f"sentence_{kind}"] for line in lines[:200] for kind in ("good", "bad")]
    sentences = [json.loads(line)["sentence_good"] for line in lines[200:600]]
    lm, scorer = LanguageModel(device="cpu"), IncrementalLMScorer(DEFAULT_MODEL, "cpu")
    model, tokenizer = scorer.model, transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    lm.log_probability(pairs[:8]), with_minicons(scorer, pairs[:8])

    def read(lm, context):
        options = {"layers": lm.layers, "surprisal": True, "context": context, "boundary_correction": False}
        return next(lm.analyse([story], **options))["surprisal"]

    def row(job, peer, ours, theirs):
        gap = "" if theirs[1] is None else f"{np.abs(ours[1] - theirs[1]).max():.0e}"
        print(
            f"| {job} | {ours[0]:.2f} s | {peer} | {theirs[0]:.2f} s | {theirs[0] / ours[0]:.1f}x | {gap} |"
        )

    print("| Job | brainlm | Peer | Its time | Ratio | Largest difference |\n|---|---|---|---|---|---|")
    for context in 1024, 96:
        job = f"{len(story):,} words, all layers and surprisal, context {context:,}"
        ours = timed(lambda context=context: read(lm, context))
        theirs = timed(lambda context=context: plain_story(model, tokenizer, story, context))
        row(job, "transformers, same windows", ours, theirs)
    row(job, "one pass per word (from 20 words)", ours, (pass_per_word(model, tokenizer, story, 96), None))
    for job, texts in ("200 minimal pairs", pairs), ("400 sentences", sentences):
        scored = timed(lambda texts=texts: lm.log_probability(texts))
        row(job, "minicons", scored, timed(lambda texts=texts: with_minicons(scorer, texts)))
        row(
            job,
            "length-sorted batches",
            scored,
            timed(lambda texts=texts: sorted_batches(model, tokenizer, texts)),
        )
    common = table["word"][table["word"].str.isalpha()].value_counts().index[:300].tolist()
    print("\nA step of a beam search: {:.0f} ms for {:.0f} tokens.".format(*search_step(lm, common)))
    half = LanguageModel(device="cpu", dtype="bfloat16")
    half.surprisal(story[:20])
    seconds, bits = timed(lambda: read(half, 96))
    change = np.abs(bits - ours[1])
    print(
        f"bfloat16, context 96: {seconds:.2f} s; surprisal moves by {change.mean():.2f} bits on average and "
        f"{change.max():.2f} at most (r = {np.corrcoef(bits, ours[1])[0, 1]:.4f})."
    )


if __name__ == "__main__":
    main()
