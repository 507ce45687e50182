"""Tiny encoders with random weights, one for each kind of tokenizer."""

from tests.samples import WORDS

KINDS = ("wordpiece", "byte-level", "sentencepiece")
POSITIONS, SIZE = 18, 12
_LETTERS = "abcdefghijklmnopqrstuvwxyz[]<>/"
_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def _tokenizer(kind):
    """The vocabularies are written out, since a trained one differs from run to run."""
    import transformers

    def numbered(*pieces):
        return {piece: number for number, piece in enumerate(pieces)}

    if kind == "wordpiece":
        specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        inner = [f"##{x}" for x in _LETTERS]
        return transformers.BertTokenizer(numbered(*specials, *WORDS, *_LETTERS, *inner))
    if kind == "byte-level":
        vocabulary = numbered(*_SPECIALS, *_LETTERS, "Ġ", "Ġg", "oo", "th")
        return transformers.RobertaTokenizer(vocabulary, [("Ġ", "g"), ("o", "o"), ("t", "h")])
    pieces = [*_SPECIALS, *_LETTERS, "▁", "▁good", "▁the", "il"]
    return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])


def saved_encoder(folder, kind="wordpiece", seed=0):
    import torch
    import transformers

    tokenizer = _tokenizer(kind)
    config = transformers.AutoConfig.for_model(
        dict(zip(KINDS, ("bert", "roberta", "xlm-roberta"), strict=True))[kind],
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=POSITIONS,
        hidden_size=SIZE,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.2,
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
