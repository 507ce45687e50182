"""Runs a model of `transformers` over sentences, and pools its pieces into words."""

import contextlib
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.pretrained.revisions import downloaded, local_folder, reason_of

_WIDEST_WINDOW = 512  # Attention's memory grows with the square.
_BATCH_PIECES = {"cpu": 1024, "cuda": 16_384}


class _IncompleteError(InputError):
    """A model's folder lacks a file, or holds a damaged one."""


class _Window(NamedTuple):
    """The pieces that the model reads at once."""

    sentence: int
    ids: list[int]
    owners: np.ndarray  # The index of each piece's word, or -1.


class Transformer:
    """A BERT-like model, or T5's encoder, with its tokenizer, on the GPU if there is one.

    Attributes:
        window: The most pieces that it reads at once.
    """

    def __init__(self, name: str, revision: str) -> None:
        import torch

        self._name, self._lock = name, threading.Lock()
        self._tokenizer, model = _cached_or_downloaded(name, revision)
        _split_special_names(self._tokenizer.backend_tokenizer)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._device).eval()
        # RoBERTa and its kin keep their first two positions for padding.
        positions = getattr(model.config, "max_position_embeddings", _WIDEST_WINDOW + 2) - 2
        self.window = min(self._tokenizer.model_max_length, positions, _WIDEST_WINDOW)

    def vectors(self, sentences: Sequence[Sequence[str]], prefix: str = "") -> list[np.ndarray]:
        """For each sentence, the mean of each word's pieces, and then the mean of all pieces.

        A long sentence is read in overlapping windows, and a piece that is in two counts twice.
        Each window begins with the `prefix`, whose pieces belong to no word. A word that the
        tokenizer drops, such as a control character, gets zeros.
        """
        size = self._model.config.hidden_size
        sums = [np.zeros((len(words) + 1, size), "float32") for words in sentences]
        counts = [np.zeros((len(words) + 1, 1)) for words in sentences]
        windows = list(self._windows(sentences, prefix))
        for index, states in self._states([window.ids for window in windows]):
            sentence, _, owners = windows[index]
            np.add.at(sums[sentence], owners[owners >= 0], states[owners >= 0])
            np.add.at(counts[sentence], owners[owners >= 0], 1)
            sums[sentence][-1] += states.sum(0)
            counts[sentence][-1] += len(states)
        return [total / np.maximum(count, 1) for total, count in zip(sums, counts, strict=True)]

    def _windows(self, sentences: Sequence[Sequence[str]], prefix: str) -> Iterator[_Window]:
        prefix += " " * (prefix[-1:].strip() != "")  # Else it would join the first word.
        with self._lock:  # A tokenizer cannot be shared by threads.
            leading = self._tokenizer(prefix.rstrip(), add_special_tokens=False)["input_ids"]
            if len(leading) > self.window // 4:
                cause = f"the prefix has {len(leading):,} pieces, and {self.window // 4} fit."
                raise InputError(f"{cause} Shorten --encoder-prefix.", self._name)
            found = self._tokenizer(
                [prefix + " ".join(words) for words in sentences],
                truncation=True,
                max_length=self.window - len(leading),
                stride=self.window // 4,
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
                return_special_tokens_mask=True,
            )
        # Where the prefix ends, and then each word.
        bounds = [
            [len(prefix.rstrip()), *np.cumsum([len(word) + 1 for word in words]) + len(prefix) - 1]
            for words in sentences
        ]
        previous = None
        for index, sentence in enumerate(found["overflow_to_sample_mapping"]):
            ids, is_special = found["input_ids"][index], found["special_tokens_mask"][index]
            # By its end, a piece that is only the space before a word goes with that word.
            ends = [end for _, end in found["offset_mapping"][index]]
            owners = np.searchsorted(bounds[sentence], ends) - 1
            owners = np.maximum(owners, -1 if prefix else 0)
            owners[np.array(is_special, bool) | (owners >= len(sentences[sentence]))] = -1
            if sentence == previous:  # Only a sentence's first window has the prefix already.
                at = is_special.index(0)
                ids = [*ids[:at], *leading, *ids[at:]]
                owners = np.insert(owners, at, [-1] * len(leading))
            previous = sentence
            yield _Window(sentence, ids, owners)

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


def _split_special_names(tokenizer: Any) -> None:
    """Keeps a user's `<s>` from the special token, which SentencePiece has among its pieces."""
    from tokenizers import Regex, pre_tokenizers

    tokens = tokenizer.get_added_tokens_decoder().values()
    names = [token.content for token in tokens if token.special and len(token.content) > 1]
    if starts := "|".join(f"{re.escape(name[0])}(?={re.escape(name[1:])})" for name in names):
        steps = [tokenizer.pre_tokenizer] if tokenizer.pre_tokenizer is not None else []
        cut = pre_tokenizers.Split(Regex(starts), "merged_with_previous")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, cut])


def _cached_or_downloaded(name: str, revision: str) -> tuple[Any, Any]:
    """The tokenizer and the model. The hub is asked only if its cache holds none that load."""
    if folder := local_folder(name, revision):
        if folder == Path(name):
            return _loaded(name, folder)
        with contextlib.suppress(_IncompleteError):
            return _loaded(name, folder)
    return _loaded(name, downloaded(name, revision))


def _loaded(name: str, folder: Path) -> tuple[Any, Any]:
    import transformers

    # Without an answer of False, transformers would ask at the terminal.
    options: Any = {"local_files_only": True, "trust_remote_code": False}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It lists every weight of a head that goes unused.
    transformers.logging.disable_progress_bar()
    try:
        # A user's "[SEP]" is text.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, split_special_tokens=True, **options
        )
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        # For T5 and its kin, this class loads the encoder alone.
        is_listed = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        auto = transformers.AutoModelForTextEncoding if is_listed else transformers.AutoModel
        # Left to the config, the attention could be a kernel from the hub, which is code too.
        model, report = auto.from_pretrained(
            folder,
            dtype="float32",
            attn_implementation="eager",
            output_loading_info=True,
            **options,
        )
    except Exception as error:  # Each library below it has errors of its own.
        if "trust_remote_code" in str(error):
            cause = "the encoder comes with code of its own, which is never run. Choose another."
            raise InputError(cause, name) from None
        cause = f"the encoder cannot be loaded ({reason_of(error)}). Check its files in {folder}."
        raise _IncompleteError(cause, name) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    # What is missing, transformers makes up: random weights, or a tokenizer without words.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise _IncompleteError("the encoder has no tokenizer. Save that in its folder too.", name)
    if model.config.is_encoder_decoder or tokenizer.pad_token is None or not tokenizer.is_fast:
        raise InputError(
            f"this {config.model_type} model is no BERT-like encoder or T5 with a fast tokenizer. "
            "Give one, such as sentence-transformers/all-MiniLM-L6-v2.",
            name,
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"the encoder lacks weights, such as {missing[0]}. Save it again.", name)
    return tokenizer, model
