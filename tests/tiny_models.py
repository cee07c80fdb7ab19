"""Seeded random transformers of three blocks, with byte-level tokenizers, built without any download."""

from copy import deepcopy
from pathlib import Path

CORPUS = (
    "the cat sat on the mat and the dog ran to the old house because it was raining "
    "i went home and she said that we would not see them there but he did (so they say). "
    'The man who lived in a small town had a long story to tell, and you know "what he told me."'
)
END = "<|endoftext|>"
_SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
_SETTINGS = {
    "gpt2": _SIZES,
    "openai-gpt": _SIZES,
    "bloom": _SIZES,
    "opt": {**_SIZES, "ffn_dim": 64, "word_embed_proj_dim": 16},
    "gpt_neox": {**_SIZES, "intermediate_size": 64},
    "llama": {**_SIZES, "intermediate_size": 64, "num_key_value_heads": 2},
    "gemma2": {
        **_SIZES,
        "intermediate_size": 64,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "sliding_window": 8,
        "final_logit_softcapping": 2.0,
        "attn_logit_softcapping": 0.5,
    },
    "granite": {**_SIZES, "intermediate_size": 64, "logits_scaling": 3.0, "embedding_multiplier": 2.0},
    "phi3": {
        **_SIZES,
        "intermediate_size": 64,
        "original_max_position_embeddings": 32,
        "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4},
    },
    "mamba": {"hidden_size": 32, "num_hidden_layers": 3, "state_size": 4},
    "bert": {**_SIZES, "intermediate_size": 64},
    "convbert": {**_SIZES, "intermediate_size": 64, "embedding_size": 32},
    "flaubert": {"emb_dim": 32, "n_layers": 3, "n_heads": 4},
    "longformer": {**_SIZES, "intermediate_size": 64, "attention_window": 8},
    "roberta-prelayernorm": {**_SIZES, "intermediate_size": 64},
    "bart": {
        "d_model": 32,
        "encoder_layers": 3,
        "decoder_layers": 3,
        "encoder_ffn_dim": 64,
        "decoder_ffn_dim": 64,
    },
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 3, "num_decoder_layers": 3, "num_heads": 4},
}
_MASKED = ("bert", "convbert", "flaubert", "longformer", "roberta-prelayernorm")


def tiny_model(
    folder,
    architecture="gpt2",
    *,
    seed=0,
    max_context=128,
    bos=True,
    adds_bos=False,
    dtype="float32",
    corpus=CORPUS,
    **tokenizer_options,
) -> Path:
    """Saves a model of 32 units in `folder`. Frequent words of `corpus` are single tokens."""
    import torch
    import transformers

    tokenizer = _tokenizer(architecture, corpus, bos, adds_bos, tokenizer_options)
    settings = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": max_context,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        **_SETTINGS[architecture],
    }
    if architecture in ("t5", "bart"):
        settings["decoder_start_token_id"] = tokenizer.pad_token_id
    else:
        settings["initializer_range"] = 0.2  # Large enough for the context to matter.
    kind = {
        **dict.fromkeys(_MASKED, "AutoModelForMaskedLM"),
        "t5": "AutoModelForSeq2SeqLM",
        "bart": "AutoModelForSeq2SeqLM",
    }.get(architecture, "AutoModelForCausalLM")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = getattr(transformers, kind).from_config(
            transformers.AutoConfig.for_model(architecture, **deepcopy(settings))
        )
    transformers.logging.disable_progress_bar()
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def _tokenizer(architecture, corpus, bos, adds_bos, options):
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

    named = {"eos_token": END, **({"bos_token": END} if bos else {})}
    extra, template = [], f"{END} $A" if adds_bos else "$A"
    if architecture in (*_MASKED, "bart"):
        named = {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]", "pad_token": "[PAD]"}
        template = "[CLS] $A [SEP]"
    elif architecture == "t5":
        named, extra, template = {"pad_token": "<pad>", "eos_token": "</s>"}, ["<extra_id_0>"], "$A </s>"
    special = list(dict.fromkeys([*named.values(), *extra]))
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([corpus], trainer)
    numbered = [(token, backend.token_to_id(token)) for token in special]
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=numbered)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **named, **options)
