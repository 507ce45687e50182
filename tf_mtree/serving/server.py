"""`mtree serve`: opens the port and the model, and runs until it is stopped."""

import contextlib
import gc
import logging
import socket
import tempfile
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.exporting import remote, versions
from tf_mtree.runs.folder import CONFIG
from tf_mtree.runs.run import Run
from tf_mtree.serving.service import Service

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    """Opens a listening socket. Port 0 means any that is free."""
    if not host.strip():  # To the system it would mean every interface.
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        cause = f"the server cannot listen here ({reason}). Give another --port or --host."
        raise InputError(cause, f"{host}:{port}") from None
    # asyncio does not set this on such a socket, and each answer's body would wait for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def service_for(
    model: str, backend: str | None, timeout: float, unfinished: bool = False
) -> Service:
    """Opens an export or a run. A run is exported first, so it answers as its export would."""
    folder = Path(model)
    if (folder / CONFIG).is_file():
        run = Run(folder)
        from tf_mtree.exporting.export import export

        with tempfile.TemporaryDirectory() as scratch:
            version = export(run, Path(scratch, folder.resolve().name), unfinished=unfinished)
            return Service(version, backend, timeout)
    version = versions.latest_version(folder) or folder
    if not remote.is_remote(model) and not (version / versions.NOTES).is_file():
        cause = "this is no run or export. Give a folder of `mtree train` or `mtree export`."
        raise InputError(cause, model)
    return Service(model, backend, timeout)


def serve(
    model: str,
    host: str,
    port: int,
    backend: str | None,
    timeout: float,
    max_body: int,
    unfinished: bool = False,
) -> None:
    """Runs `mtree serve`. On a signal, it answers the requests that it has accepted, and ends."""
    try:
        import uvicorn

        from tf_mtree.serving.app import build_app
    except ImportError:
        cause = "serving needs FastAPI and uvicorn."
        raise InputError(f"{cause} In the tf-mtree folder, run `pip install '.[serve]'`.") from None
    # The port comes first, so that one in use is reported before the model has loaded.
    with listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        app = build_app(service_for(model, backend, timeout, unfinished), max_body)
        gc.freeze()  # Or each full collection would stall a request, to walk all of TensorFlow.
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info(f"Serving {model} at {address}/predict. See {address}/docs; Ctrl-C stops it.")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=30)
        uvicorn.Server(config).run([listener])
