"""Calls TF Serving by its REST API."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from tf_mtree.errors import InputError
from tf_mtree.exporting.tf_errors import cause_in

_MODELS = "/v1/models/"


class Unavailable(InputError):
    """The model's server cannot answer, whatever the request."""


class RestModel:
    """One model on a TF Serving server, called like a function.

    Args:
        url: The server's address, or the model's own, with `/v1/models/NAME` in it.
        name: The model's name, for an address without one.
        outputs: The names of the outputs of `serving_default`.
        timeout: The seconds to wait for a connection, and then for an answer.
    """

    def __init__(self, url: str, name: str, outputs: Sequence[str], timeout: float) -> None:
        try:
            parts = urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address or parts.query or parts.fragment:
            raise InputError("this is no server's address. Write it as http://HOST:8501.", url)
        if not timeout > 0:
            raise InputError(f"the timeout is {timeout}. Give a positive number of seconds.")
        url = url.rstrip("/").removesuffix(":predict")
        self._url = url if _MODELS in url else url + _MODELS + quote(name)
        self._place = re.sub(r"//[^/]*@", "//", self._url, count=1)  # Without a password.
        self._outputs, self._timeout, self._session = outputs, timeout, requests.Session()

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of `serving_default` by name, as nested lists."""
        outputs = self._predict("serving_default", inputs)
        # A lone output comes without its name.
        return outputs if isinstance(outputs, dict) else {self._outputs[0]: outputs}

    def shares(self, inputs: Mapping[str, Any]) -> list[list[float]]:
        """The padded output of the signature `shares`."""
        # A tree at a time: a server that batches may split a request, and cannot join uneven parts.
        rows = range(len(inputs["length"]))
        trees = ({key: values[row : row + 1] for key, values in inputs.items()} for row in rows)
        return [self._predict("shares", tree)[0] for tree in trees]

    def _predict(self, signature: str, inputs: Mapping[str, Any]) -> Any:
        # Encoded here, since `requests` reports a body that it cannot encode like a lost server.
        body = json.dumps({"signature_name": signature, "inputs": inputs})
        return self._ask(self._session, "POST", ":predict", "outputs", body)

    def check(self) -> None:
        """Raises `Unavailable` unless a version is loaded. Any thread may call it."""
        versions = self._ask(requests, "GET", "", "model_version_status")
        if not any(version.get("state") == "AVAILABLE" for version in versions):
            raise Unavailable("TF Serving has loaded no version of it. See its log.", self._place)

    def close(self) -> None:
        """Ends the connection that is kept open between calls."""
        self._session.close()

    def _ask(self, session: Any, method: str, suffix: str, key: str, body: str = "") -> Any:
        """Sends a request to the model's address, and returns this key of the JSON answer."""
        try:
            response = session.request(
                method,
                self._url + suffix,
                data=body,
                headers={"Content-Type": "application/json"},
                timeout=self._timeout,
                allow_redirects=False,
            )
        except requests.Timeout:
            cause = f"TF Serving did not answer in {self._timeout:g} seconds."
            raise Unavailable(f"{cause} Check it, or give a longer timeout.", self._place) from None
        except requests.RequestException as error:
            raise Unavailable(
                f"TF Serving cannot be reached ({type(error).__name__}). Start it, and give its "
                "REST port, which is 8501 in its Docker image.",
                self._place,
            ) from error
        try:
            answer = dict(json.loads(response.content))  # Unlike some parsers, it reads NaN.
        except (ValueError, TypeError):
            answer = {}
        status = response.status_code
        if status == 200 and key in answer:
            return answer[key]
        if "error" not in answer:
            cause = f"the answer, with status {status}, is not TF Serving's. Check the address."
            raise Unavailable(cause, self._place)
        reason = cause_in(str(answer["error"]))
        if status == 400:
            raise InputError(f"TF Serving refused the request ({reason}).", self._place)
        advice = f"Name the model, as in http://HOST:8501{_MODELS}NAME."
        cause = f"TF Serving answered with status {status} ({reason})."
        raise Unavailable(f"{cause} {advice if status == 404 else 'See its log.'}", self._place)
