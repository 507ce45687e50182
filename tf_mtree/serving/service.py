"""Answers the instances of several requests at once, and keeps their faults apart."""

import itertools
import json
import re
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_mtree.data.field_text import text_size
from tf_mtree.errors import InputError
from tf_mtree.formats.documents.objects import decoded
from tf_mtree.formats.entries import attempt
from tf_mtree.formats.source import PathLike
from tf_mtree.serving.client import Client, Model, checked_array
from tf_mtree.serving.rest import Unavailable
from tf_mtree.trees.tree import Example, Tree, trees_of

Answer = list[dict[str, Any]]

MOST_CHARACTERS = 2**25  # In the fields of one batch.
_POSITION = re.compile(r"(?:example|row) (\d+)")  # How a `Reading` names the items of a list.


class Question(NamedTuple):
    """The body of one request to `/predict`."""

    instances: Sequence[Any]
    probabilities: bool = False
    shares: bool = False


class BadInstance(InputError):
    """The first instance of a request that cannot be answered."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause, f"instance {position}")
        self.position = position


class TooLarge(InputError):
    """A request whose trees hold far more text than its body did."""


class Service(Client):
    """The `Client` behind `mtree serve`, for items in JSON. One thread at a time may use it.

    Args:
        export: As for `Client`.
        backend: The address of TF Serving. Without one, the export runs in this process.
        timeout: The seconds to wait for that.
    """

    def __init__(self, export: PathLike, backend: str | None = None, timeout: float = 30.0) -> None:
        super().__init__(export)
        self._backend = None if backend is None else self._model_at(backend, timeout)
        if parser := self._reading.text_parser:
            parser.cache = False  # It would keep every caller's text on disk, without end.
        # These load now, since it is no instance's fault if they cannot.
        if parser and self._reading.raw_text:
            parser.try_parse(["a"])
        if encoder := self._reading.text_encoder:
            encoder.with_features([Tree([uuid.uuid4().hex], [-1])])  # A word that no cache has.
        self._model: Model = self._backend or self._loaded()

    def _loaded(self) -> Model:
        from tf_mtree.serving.loaded import LoadedModel  # With a backend, TensorFlow stays out.

        return LoadedModel(self.version, self._sides)

    def check(self) -> None:
        """Raises `Unavailable` if there is a backend, and it is not ready."""
        if self._backend:
            self._backend.check()

    def sample(self) -> Any:
        """An instance that shows the form of a request."""
        reading, is_pair = self._reading, len(self._sides) == 2
        if (reading.raw_text or len(reading.grammars) == 1) and not reading.columns:
            return ["...", "..."] if is_pair else "..."
        if columns := reading.nodes or reading.columns:
            return dict.fromkeys((*columns, *reading.context, *reading.about), "...")
        tree = {"tokens": ["warm", "film"], "parents": [1, -1], "relations": ["amod", "root"]}
        return {"a": tree, "b": tree} if is_pair else tree

    def answer(self, questions: Sequence[Question]) -> list[Answer | Exception]:
        """Each request's predictions or its error. A failed batch is halved, and tried again."""
        try:
            return [*self._answer_batch(questions)]
        except Unavailable as error:  # Each further try might take a whole timeout.
            return [error] * len(questions)
        except Exception as error:  # Even a fault of ours is to cost one request alone.
            if len(questions) == 1:
                return [self._located(questions[0], error)]
        half = len(questions) // 2
        return self.answer(questions[:half]) + self.answer(questions[half:])

    def _located(self, question: Question, error: Exception) -> Exception:
        """A request's error, with the position of the instance that caused it, if one did."""
        if isinstance(error, TooLarge) or not isinstance(error, InputError):
            return error
        if named := _POSITION.fullmatch(error.place):
            return BadInstance(error.cause, int(named[1]))
        # The model refused its batch. A node's row means nothing without the others.
        if self._reading.nodes:
            return InputError(error.cause)
        if len(instances := question.instances) == 1:
            return BadInstance(error.cause, 0)
        half = len(instances) // 2
        for start, part in ((0, instances[:half]), (half, instances[half:])):
            (found,) = self.answer([question._replace(instances=part)])
            if isinstance(found, BadInstance):
                return BadInstance(found.cause, start + found.position)
            if isinstance(found, Exception):
                return found
        return InputError(error.cause)

    def _answer_batch(self, questions: Sequence[Question]) -> list[Answer]:
        """Answers all the requests as one batch, or raises."""
        read, others = self._examples([question.instances for question in questions])
        wanted = any(question.probabilities for question in questions)
        examples = list(itertools.chain.from_iterable(read))
        # Nodes share a context's value or a field's name here, but each has a copy in a tensor.
        size = sum(text_size(tree) for example in examples for tree in trees_of(example))
        if size > MOST_CHARACTERS:
            raise TooLarge(
                f"the trees' fields would hold {size:,} characters, and a request may have "
                f"{MOST_CHARACTERS:,}. A context's value and a field's name count once for each "
                "node. Shorten those, or send fewer instances at once."
            )
        shares = [asked.shares for asked, own in zip(questions, read, strict=True) for _ in own]
        predictions = iter(self._predict_with(examples, self._model, wanted, others, shares))
        answers, start = [], 0
        for question, own in zip(questions, read, strict=True):
            answer = list(itertools.islice(predictions, len(own)))
            answers.append([self._for_caller(p, start, question.probabilities) for p in answer])
            start += 0 if self._reading.nodes else len(own)
        return answers

    def _examples(self, lists: list[Sequence[Any]]) -> tuple[list[list[Example]], dict[str, Any]]:
        """Each request's examples, and the model's other inputs for all of them."""
        others: dict[str, list[Any]] = {key: [] for key in self._other_inputs}
        items = [
            [attempt(f"example {i}", self._item, x, others) for i, x in enumerate(instances)]
            for instances in lists
        ]
        joined = list(itertools.chain.from_iterable(items))
        if error := next((item for item in joined if isinstance(item, InputError)), None):
            raise error
        # `Reading.examples` opens no file, whatever a string looks like.
        if self._reading.nodes:  # Two requests may have the same id for a tree.
            return [self._reading.examples(own) for own in items], others
        examples = iter(self._reading.examples(joined))  # A parser is faster on a batch.
        return [list(itertools.islice(examples, len(own))) for own in items], others

    def _item(self, instance: Any, others: dict[str, list[Any]]) -> Any:
        """An instance as `Client` takes it. Its values for other inputs move into `others`."""
        try:
            instance = decoded(json.dumps(instance))  # With the checks that a file's line gets.
        except RecursionError:
            raise InputError("it nests too deep. Give it as `tokens` and `parents`.") from None
        for key, rows in others.items():
            if not isinstance(instance, dict) or key not in instance:
                raise InputError(f"the model also takes {key!r}. Give an object with that key.")
            dtype, _, *shape = self._other_inputs[key]
            try:
                rows.append(checked_array(instance.pop(key), dtype, tuple(shape), key))
            except InputError:
                raise InputError(f"give {key!r} as {dtype}, in the shape {shape}.") from None
        is_pair = len(self._sides) == 2 and isinstance(instance, list) and len(instance) == 2
        return tuple(instance) if is_pair else instance

    def _for_caller(self, prediction: dict[str, Any], start: int, details: bool) -> dict[str, Any]:
        """A prediction as its caller gets it. Its request begins at `start` in the batch."""
        named = _POSITION.fullmatch(prediction["source"])
        assert named
        try:
            json.dumps(prediction, allow_nan=False)
        except ValueError:
            cause = "the model's answer is not a finite number. Check the instance for huge values."
            raise InputError(cause, prediction["source"]) from None
        unasked = () if details else self._predictions.node_details
        kept = {key: value for key, value in prediction.items() if key not in unasked}
        return kept | {"source": f"instance {int(named[1]) - start}"}
