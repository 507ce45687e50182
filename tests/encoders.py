"""Tiny encoders with random weights, one for each kind of tokenizer."""

from tests.samples import WORDS

KINDS = ("wordpiece", "byte-level", "sentencepiece")
POSITIONS, SIZE = 18, 12
_TEXT = [" ".join([*WORDS, "abcdefghijklmnopqrstuvwxyz", "[]<>/.,"])] * 3


def _tokenizer(kind):
    import transformers

    if kind == "wordpiece":
        return transformers.BertTokenizer().train_new_from_iterator(_TEXT, 75)
    if kind == "byte-level":
        return transformers.RobertaTokenizer().train_new_from_iterator(_TEXT, 275)
    specials = [(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")]
    pieces = [(piece, -1.0) for piece in ["▁", "▁good", "▁the", "il", *sorted(set(_TEXT[0]))]]
    return transformers.XLMRobertaTokenizer(vocab=[*specials, *pieces, ("<mask>", 0.0)])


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
        initializer_range=0.5,
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
