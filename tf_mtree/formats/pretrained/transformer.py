"""Runs a model of `transformers` over sentences, and pools its pieces into words."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.pretrained.revisions import reason_of

_WIDEST_WINDOW = 512  # Attention's memory grows with the square.
_BATCH_PIECES = {"cpu": 1024, "cuda": 16_384}


class Transformer:
    """A BERT-like model with its tokenizer, on the GPU if there is one.

    Attributes:
        window: The most pieces that it reads at once.
    """

    def __init__(self, name: str, revision: str) -> None:
        import torch

        self._name, self._lock = name, threading.Lock()
        self._tokenizer, model = _loaded(name, revision)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._device).eval()
        # RoBERTa and its kin keep their first two positions for padding.
        positions = getattr(model.config, "max_position_embeddings", _WIDEST_WINDOW + 2) - 2
        self.window = min(self._tokenizer.model_max_length, positions, _WIDEST_WINDOW)

    def vectors(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each sentence, the mean of each word's pieces, and then the mean of all pieces.

        A long sentence is read in overlapping windows, and a piece that is in two counts twice.
        A word that the tokenizer drops, such as a control character, gets zeros.
        """
        size = self._model.config.hidden_size
        sums = [np.zeros((len(words) + 1, size), "float32") for words in sentences]
        counts = [np.zeros((len(words) + 1, 1)) for words in sentences]
        with self._lock:  # A tokenizer cannot be shared by threads.
            windows = self._tokenizer(
                [" ".join(words) for words in sentences],
                truncation=True,
                max_length=self.window,
                stride=self.window // 4,
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
                return_special_tokens_mask=True,
            )
        word_ends = [np.cumsum([len(word) + 1 for word in words]) - 1 for words in sentences]
        for window, states in self._states(windows["input_ids"]):
            sentence = windows["overflow_to_sample_mapping"][window]
            is_text = np.logical_not(windows["special_tokens_mask"][window])
            # By its end, a piece that is only the space before a word goes with that word.
            ends = np.array(windows["offset_mapping"][window])[is_text, 1]
            owners = np.searchsorted(word_ends[sentence], ends)
            np.add.at(sums[sentence], owners, states[is_text])
            np.add.at(counts[sentence], owners, 1)
            sums[sentence][-1] += states.sum(0)
            counts[sentence][-1] += len(states)
        return [total / np.maximum(count, 1) for total, count in zip(sums, counts, strict=True)]

    def _states(self, windows: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each window's index and its pieces' last states, in batches of like length."""
        import torch

        left = sorted((i for i, ids in enumerate(windows) if ids), key=lambda i: -len(windows[i]))
        while left:
            count = _BATCH_PIECES[self._device] // len(windows[left[0]])
            batch, left = left[:count], left[count:]
            ids = {"input_ids": [windows[i] for i in batch]}
            padded = self._tokenizer.pad(
                ids, padding_side="right", return_attention_mask=True, return_tensors="pt"
            )
            try:
                with torch.inference_mode():
                    states = self._model(**padded.to(self._device)).last_hidden_state.cpu().numpy()
            except torch.OutOfMemoryError:
                cause = (
                    "the GPU is full. If TensorFlow took it, set TF_FORCE_GPU_ALLOW_GROWTH=true."
                )
                raise InputError(cause, self._name) from None
            yield from ((i, rows[: len(windows[i])]) for i, rows in zip(batch, states, strict=True))


def _loaded(name: str, revision: str) -> tuple[Any, Any]:
    import transformers

    # Without an answer of False, transformers would ask at the terminal.
    options: Any = {"revision": revision, "trust_remote_code": False}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It lists every weight of a head that goes unused.
    transformers.logging.disable_progress_bar()
    try:
        # A user's "[SEP]" is text.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, split_special_tokens=True, **options
        )
        # Left to the config, the attention could be a kernel from the hub, which is code too.
        model, report = transformers.AutoModel.from_pretrained(
            name, dtype="float32", attn_implementation="eager", output_loading_info=True, **options
        )
    except Exception as error:  # Each library below it has errors of its own.
        if "trust_remote_code" in str(error):
            cause = "the encoder comes with code of its own, which is never run. Choose another."
            raise InputError(cause, name) from None
        cause = f"the encoder cannot be loaded ({reason_of(error)})."
        raise InputError(f"{cause} Check its files, and the network.", name) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    # What is missing, transformers makes up: random weights, or a tokenizer without words.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"the encoder lacks weights, such as {missing[0]}. Save it again.", name)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("the encoder has no tokenizer. Save that in its folder too.", name)
    if model.config.is_encoder_decoder or tokenizer.pad_token is None or not tokenizer.is_fast:
        raise InputError("this is no BERT-like encoder with a fast tokenizer. Give one.", name)
    return tokenizer, model
