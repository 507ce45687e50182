"""The functions that an export serves."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.graph import unclustered
from tf_mtree.exporting import response
from tf_mtree.exporting.direct import Direct
from tf_mtree.exporting.forests import model_inputs, with_forests
from tf_mtree.exporting.groups import in_groups
from tf_mtree.exporting.request import Request, sides_of, specs_of
from tf_mtree.exporting.versions import embeds_one_side
from tf_mtree.heads import Head
from tf_mtree.trees.labels import label_name

Tensors = dict[str, tf.Tensor]
_ROWS = tf.TensorSpec([None], tf.int32)


class _Traced:
    """A model as one graph on flat, padded tensors, which several signatures can share."""

    def __init__(
        self,
        call: Callable[[Any], Tensors],
        inputs: Any,
        double: bool = False,
        keys: dict[str, str] | None = None,
    ) -> None:
        sides = sides_of(inputs)

        def flat(tensors: Tensors, rows: tf.Tensor) -> Tensors:
            checked, forests = with_forests(tensors, sides, rows)
            outputs = call(model_inputs(inputs, sides, checked))
            self.names = list(outputs)  # Tracing sorts a dict.
            outputs = {k: response.servable(x, tf.size(rows), double) for k, x in outputs.items()}
            with tf.control_dependencies([forest.parents for forest in forests]):
                return tf.nest.map_structure(tf.identity, outputs)

        self._flat, self.specs = flat, specs_of(inputs)
        self._keys = keys or {}  # The request's key for an input, where they differ.
        self.function = _traced(flat, self.specs, _ROWS)
        outputs = self.function.structured_outputs
        self.outputs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in outputs.items()}

    def unread(self, keys: list[str]) -> set[str]:
        """Those of these inputs without which TensorFlow can still compute every output."""
        given: Tensors = {}

        def flat(tensors: Tensors, rows: tf.Tensor) -> Tensors:
            given.update(tensors, _rows=rows)
            return self._flat(tensors, rows)

        whole, spared = tf.compat.v1.wrap_function(flat, [self.specs, _ROWS]), set()
        for key in keys:
            with contextlib.suppress(Exception):  # Its refusal has no public class.
                whole.prune([x for name, x in given.items() if name != key], whole.outputs)
                spared.add(key)
        return spared

    def run(self, request: Request, batch: dict[str, Any], grouped: bool) -> Tensors:
        """Answers a checked batch."""

        def group(rows: tf.Tensor) -> Tensors:
            return self._on(request.padded(batch, rows), rows)

        sizes = request.sizes(batch)
        if not grouped:
            return group(tf.range(tf.size(sizes)))
        return in_groups(group, response.check_room(self.outputs, sizes), self.outputs)

    def answer(self, request: Request, checked: Any, tensors: Tensors, grouped: bool) -> Tensors:
        """Answers padded tensors, which `checked` makes into a checked batch."""

        @unclustered()
        def long_way(tensors: Tensors) -> Tensors:
            return self.run(request, checked(tensors), grouped)

        @unclustered()
        def short_way() -> Tensors:
            sizes = response.check_room(self.outputs, request.sizes(tensors))
            return self._on(direct.padded(), tf.range(tf.size(sizes)))

        if not grouped or any(layout.extra_edges for layout in request.sides.values()):
            return long_way(tensors)
        # Inlined, each of its ops would cost a little even where it does not run.
        apart = tf.function(long_way, autograph=False, experimental_attributes={"_noinline": True})
        direct = Direct(request, tensors)
        return tf.cond(direct.is_usual(), short_way, lambda: apart(tensors))

    def _on(self, padded: Tensors, rows: tf.Tensor) -> Tensors:
        """Answers one group. `rows` are its examples' places in the request, for errors."""
        return self.function({key: padded[self._keys.get(key, key)] for key in self.specs}, rows)


class Signatures:
    """Traces a model's signatures. The arguments are those of `export`.

    Attributes:
        functions: What a server calls, by name.
        methods: The same for Python. Those on padded tensors run a request as one group, because
            a loaded model's gradient cannot pass the loop over groups inside a `tf.function`.
        requests: What each function on padded tensors takes.
    """

    def __init__(
        self,
        model: keras.Model,
        inputs: Any,
        *,
        head: Head | None,
        from_logits: bool,
        output: str | None,
        encoder: keras.Model | None,
        log_shares: keras.Model | None = None,
        top: int,
        max_nodes: int,
    ) -> None:
        def call(batch: Any) -> Tensors:
            outputs = model(batch, training=False)
            return response.by_name(outputs, getattr(model, "output_names", ()))

        self._model = _Traced(call, inputs, double=head is not None and head.dtype == "float64")
        self._head, self._from_logits = head, from_logits
        self._main = self._model.names[0] if output is None else output
        if self._main not in self._model.names:
            names = list(filter(None, self._model.names))
            raise ValueError(f"The model has no output {output!r}. Its named outputs are {names}.")
        sides, specs = sides_of(inputs), dict(self._model.specs)
        if any(layout.features or layout.fields for layout in sides.values()):
            # The clients of a model that reads no words are spared from sending any.
            for key in self._model.unread([prefix + "tokens" for prefix in sides]):
                specs.pop(key, None)
        self._request = Request(sides, specs, max_nodes)
        examples = _function(self._examples, tf.TensorSpec([None], tf.string, "examples"))
        self.functions, self.methods = {"examples": examples}, {"examples": examples}
        self.requests: dict[str, Request] = {}
        self._add("serve", self._model, self._request, self._serve)
        self.functions["serving_default"] = self.functions["serve"]
        served = self.functions["serve"].get_concrete_function().structured_outputs
        # A user's own head may have classes, and serve them in another way.
        if head is not None and head.labels and "probabilities" in served:
            self._add_top(list(map(label_name, head.labels)), top)
        if encoder is not None:
            self._add_embed(encoder, inputs)
        if log_shares is not None:
            self._add_shares(log_shares, inputs)

    def _add(
        self, name: str, model: _Traced, request: Request, respond: Callable[..., Tensors]
    ) -> None:
        """`respond` takes the model's outputs and the request."""
        self.requests[name], checked = request, _traced(request.from_padded, request.specs)

        def call(tensors: Tensors, grouped: bool) -> Tensors:
            return respond(model.answer(request, checked, tensors, grouped), tensors)

        self.functions[name] = _function(lambda x: call(x, True), request.specs)
        self.methods[name] = _function(lambda x: call(x, False), request.specs)

    def _serve(self, outputs: Tensors, tensors: Tensors) -> Tensors:
        width = tf.shape(tensors[next(iter(self._request.sides)) + "parents"])[1]
        return self._answer(outputs, tensors, width)

    def _examples(self, examples: tf.Tensor) -> Tensors:
        batch = self._request.from_examples(examples)
        return self._answer(self._model.run(self._request, batch, grouped=True), batch, None)

    def _answer(self, outputs: Tensors, batch: dict[str, Any], width: tf.Tensor | None) -> Tensors:
        main = outputs[self._main]
        main = tf.nn.softmax(tf.cast(main, tf.float32)) if self._from_logits else main
        lengths = batch[next(iter(self._request.sides)) + "length"]
        width = tf.reduce_max(lengths) if width is None else width
        usual = response.answers(main, lengths, width, self._head)
        # Where a name is also a usual key, the main output is there already, and another wins.
        return usual | {
            k: v for k, v in outputs.items() if k and (k != self._main or k not in usual)
        }

    def _add_top(self, names: list[str], count: int) -> None:
        """It calls the graph of `serve`, so the model is not traced again."""
        serve = self.functions["serve"].get_concrete_function()

        def top(tensors: Tensors) -> Tensors:
            return response.top_classes(serve(tensors)["probabilities"], names, count)

        self.requests["top"] = self._request
        self.functions["top"] = _function(top, self._request.specs)

    def _add_shares(self, log_shares: keras.Model, inputs: Any) -> None:
        """It is no output of `serve`, where a row for each node would limit every request."""

        def shares(batch: Any) -> Tensors:
            return {"shares": tf.exp(log_shares(batch, training=False))}

        def respond(outputs: Tensors, tensors: Tensors) -> Tensors:
            width = tf.shape(tensors["parents"])[1]
            found = response.answers(outputs["shares"], tensors["length"], width, None)
            return {"shares": found["node_labels"]}

        self._add("shares", _Traced(shares, inputs), self._request, respond)

    def _add_embed(self, encoder: keras.Model, inputs: Any) -> None:
        request, keys = self._request, {}
        if embeds_one_side(request.sides, request.specs):
            keys = {key: key.partition("_")[2] for key in self._model.specs}
            specs = {
                keys[key]: tf.TensorSpec(spec.shape, spec.dtype, keys[key])
                for key, spec in request.specs.items()
            }
            request = Request({"": next(iter(request.sides.values()))}, specs, request.max_nodes)

        def encode(batch: Any) -> Tensors:
            count = tf.shape(keras.tree.flatten(batch)[0])[0]
            return {"embedding": tf.cast(encoder(batch, training=False)[:count], tf.float32)}

        self._add("embed", _Traced(encode, inputs, keys=keys), request, lambda outputs, _: outputs)


def _traced(python: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(unclustered()(python), autograph=False).get_concrete_function(*specs)


def _function(python: Callable[[Any], Tensors], spec: Any) -> Any:
    """Saving traces a `tf.function` anew, so this one only calls a graph that is traced already."""
    graph = _traced(python, spec)
    function = tf.function(lambda given: graph(given), input_signature=[spec], autograph=False)
    function.get_concrete_function()
    return function
