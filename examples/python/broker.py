"""The daemon's protocol with only the standard library: HTTP and JSON over a Unix socket."""

import functools
import http.client
import json
import socket
import subprocess
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


class BrokerError(Exception):
    """The daemon's refusal. `code` is for programs, and the text is for people."""

    def __init__(self, error: Json) -> None:
        super().__init__("; ".join(filter(None, [error["message"], error["hint"]])))
        self.code: str = error["code"]


def call(method: str, path: str, body: Json | None = None) -> Json:
    """Makes one request, and starts the daemon if it is not running."""
    try:
        connection = _connect(_start())
    except OSError:
        _start.cache_clear()
        connection = _connect(_start())
    with _request(connection, method, path, body) as answer:
        result: Json = json.loads(answer.read() or "{}")
        return result


def events() -> Iterator[Json]:
    """Yields each change of state, until the daemon stops."""
    with _request(_connect(_start()), "GET", "/v1/events", None) as answer:
        for line in answer:
            if line.startswith(b"data:"):
                yield json.loads(line.removeprefix(b"data:"))


@functools.cache
def _start() -> str:
    """Has brokerctl start the daemon and check its owner. Returns the socket's path."""
    status = subprocess.check_output(["brokerctl", "status", "--json"])
    return str(json.loads(status)["daemon"]["socket"])


def _connect(path: str) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(path)
    return connection


def _request(
    connection: http.client.HTTPConnection, method: str, path: str, body: Json | None
) -> http.client.HTTPResponse:
    headers = {"Content-Type": "application/json", "Connection": "close"}
    connection.request(method, path, json.dumps(body) if body else None, headers)
    answer = connection.getresponse()
    if answer.status >= 400:
        raise BrokerError(json.load(answer)["error"])
    return answer
