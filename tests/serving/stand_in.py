"""A stand-in for TF Serving on loopback, written from its page "RESTful API"."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import requests
import tensorflow as tf

import tf_mtree as mt

_PATH = re.compile(r"/v1/models/([^/:]+)(?:/versions/(\d+))?(:predict)?")
_JSON_TYPES = {"string": {str}, "int32": {int}, "float32": {int, float}, "bool": {bool}}


def _tensor(value, spec):
    """Serving takes only full rectangles of the input's own type."""
    cells = np.array(value, object)
    if not {*map(type, cells.flat)} <= _JSON_TYPES[spec.dtype.name]:
        raise ValueError(f"JSON Value is not of expected type: {spec.dtype.name}")
    return tf.constant(value, spec.dtype)


class StandIn(ThreadingHTTPServer):
    """Serves one version. `received` has each body, and a `reply` replaces the answer."""

    def __init__(self, version):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.version, self.loaded = version, tf.saved_model.load(version)
        self.url, self.received, self.reply = f"http://127.0.0.1:{self.server_port}", [], None

    def answer(self, path, body):
        name, number, verb = found.groups() if (found := _PATH.fullmatch(path)) else [None] * 3
        if not found or bool(verb) != (body is not None):
            return 400, {"error": f"Malformed request: {path}"}
        if name != self.version.parent.name or number not in (None, self.version.name):
            return 404, {"error": f"Servable not found for request: Latest({name})"}
        if not verb:
            return 200, {"model_version_status": [{"version": "1", "state": "AVAILABLE"}]}
        signature = self.loaded.signatures[body.get("signature_name", "serving_default")]
        specs = signature.structured_input_signature[1]
        try:
            if "instances" in body or body["inputs"].keys() != specs.keys():
                raise ValueError("The inputs do not match the signature")
            outputs = signature(**{k: _tensor(body["inputs"][k], x) for k, x in specs.items()})
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            return 400, {"error": str(error)}
        outputs = {key: tensor.numpy().tolist() for key, tensor in outputs.items()}
        return 200, {"outputs": outputs if len(outputs) > 1 else next(iter(outputs.values()))}

    def handle_error(self, request, address):
        """A client that has timed out is gone."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self, body=None):
        status, answer = (self.server.reply or self.server.answer)(self.path, body)
        text = answer if isinstance(answer, str) else json.dumps(answer, default=bytes.decode)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content := text.encode())))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body)
        self.do_GET(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def standing_in(version):
    with StandIn(version) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def assert_alike(found, wanted):
    """The same keys, types and values, but for the last digits of a float."""
    assert type(found) is type(wanted)
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        found, wanted = [found[key] for key in wanted], list(wanted.values())
    if isinstance(wanted, list):
        for one, other in zip(found, wanted, strict=True):
            assert_alike(one, other)
    else:
        assert found == (pytest.approx(wanted, 1e-5, 1e-5) if type(wanted) is float else wanted)


def assert_predicts_as(run, version, items):
    """Over REST, an export gives what its run gives."""
    with standing_in(version) as server:
        for details in (False, True):
            found = mt.Client(version).predict(items, server.url, probabilities=details)
            assert_alike(found, list(run.predict(items, probabilities=details)))


def ask(url, *instances, **options):
    """The status and the content of `mtree serve`'s answer."""
    body = json.dumps({"instances": instances, **options})
    response = requests.post(f"{url}/predict", data=body, timeout=600)
    return response.status_code, response.json()
