"""The child process `trialbox serve`, and the lines that pass to and from it (docs/serve.md).

One thread writes the requests, and another hands each reply to its request. So any thread or event
loop may make requests at any time, and Ctrl-C can't cut a line in two."""

import contextlib
import itertools
import json
import logging
import os
import pathlib
import queue
import shlex
import subprocess
import threading
from collections.abc import Callable
from typing import Any

from .errors import ServerError

PROTOCOL = 1
LINE_MAX = 4 << 20
GREETING_LINES_MAX = 1000  # a login's scripts may print something first
SSH = ["ssh", "-T", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none",
       "-oPermitLocalCommand=no", "-oServerAliveInterval=15", "--"]

Message = dict[str, Any]
Listener = Callable[[Message], None]


def command_line(on: str | None, *words: str) -> list[str]:
    """How to run trialbox here, or on `ssh://[USER@]HOST[:PORT][/PATH/TO/trialbox]`."""
    if on is None:
        beside = pathlib.Path(__file__).parent / "../../../../../bin/trialbox"
        is_installed = pathlib.Path(__file__).match("share/trialbox/plugins/python/trialbox/*")
        return [str(beside.resolve()) if is_installed else "trialbox", *words]
    if not on.startswith("ssh://"):
        raise ValueError(f"`on` must be ssh://HOST, not {on!r}")
    host, _, path = on.removeprefix("ssh://").partition("/")
    return [*SSH, "ssh://" + host, shlex.join(["/" + path if path else "trialbox", *words])]


def encode(message: Message) -> bytes:
    """Its `data` is base64 as bytes. That needs no escapes, which `json` would take long to look for."""
    rest = dict(message)
    end = b',"data":"%s"}\n' % rest.pop("data") if "data" in rest else b"}\n"
    try:
        line = json.dumps(rest, separators=(",", ":"), allow_nan=False, ensure_ascii=False,
                          default=os.fsdecode).encode()[:-1] + end
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 40, 0):error.end + 10]
        raise ValueError(f"a name or a word is not UTF-8, near {near!a}") from None
    if len(line) > LINE_MAX:
        raise ValueError("the request is over 4 MiB")
    return line


class Server:
    """One `trialbox serve`. Sandboxes share one by default; all of a server's end when it is closed."""

    def __init__(self, on: str | None = None) -> None:
        self.on_full: set[Callable[[], None]] = set()  # called when a request waits for the user's total
        self.failure: str | None = None
        self._ids = itertools.count(1)
        self._listeners: dict[int, Listener] = {}
        self._listening = threading.Lock()
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._waited_for: set[str] = set()
        self._owner = os.getpid()
        command = command_line(on, "serve")
        try:
            # In a session of its own, Ctrl-C reaches only the program that is to handle it.
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                             start_new_session=True)
        except OSError as error:
            raise ServerError(f"can't run {command[0]}: {error.strerror}") from error
        for work in (self._read, self._write):
            threading.Thread(target=work, name="trialbox", daemon=True).start()

    def open(self, listener: Listener) -> int:
        """Returns the id for a new request, whose replies go to the listener."""
        if os.getpid() != self._owner:
            raise ServerError("a sandbox can be used only by the process that started it")
        with self._listening:
            if self.failure:
                raise ServerError(self.failure)
            number = next(self._ids)
            self._listeners[number] = listener
        return number

    def send(self, message: Message) -> None:
        """It never waits. If the server has ended, its requests hear of that from the thread that reads."""
        self._unsent.put(encode(message))

    def drop(self, sandbox: int) -> None:
        """Stops a sandbox, and passes over the reply. The garbage collector may call it."""
        self.send({"id": next(self._ids), "op": "stop", "sandbox": sandbox})

    def note_wait(self, reason: str) -> None:
        if reason not in self._waited_for:
            self._waited_for.add(reason)
            logging.getLogger("trialbox").warning("trialbox: waiting for %s", reason)
        for make_room in list(self.on_full) if "your total" in reason else ():
            make_room()

    def close(self) -> None:
        """Ends all of its sandboxes, and waits until they are gone."""
        self.failure = self.failure or "the server was closed"
        self._unsent.put(None)
        self._process.wait()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while line := self._unsent.get():
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as lines:
                first = itertools.islice(lines, GREETING_LINES_MAX)
                greeting = next((line for line in first if line.startswith(b'{"protocol":')), None)
                if greeting and json.loads(greeting)["protocol"] != PROTOCOL:
                    raise ValueError(f"it speaks another protocol than {PROTOCOL}; install its own Python package")
                for line in lines if greeting else ():
                    self._deliver(json.loads(line))
            why = f"it ended with status {self._process.wait()}"
        except ValueError as error:
            self._process.kill()
            why = str(error)
        with self._listening:
            self.failure = self.failure or f"trialbox serve: {why}"
            numbers = list(self._listeners)
        self._unsent.put(None)
        for number in numbers:
            self._deliver({"id": number, "error": {"code": "server", "message": self.failure}})

    def _deliver(self, message: Message) -> None:
        if message["id"] is None:
            raise ValueError(f"it could not read a request: {message['error']['message']}")
        listener = (self._listeners.get if "event" in message else self._listeners.pop)(message["id"], None)
        if listener:
            listener(message)


_shared: dict[tuple[int, str | None, str], Server] = {}
_sharing = threading.Lock()


def find(on: "str | Server | None") -> Server:
    """A server resolves relative paths, so each working folder has its own."""
    if isinstance(on, Server):
        return on
    key = (os.getpid(), on, "" if on else os.getcwd())
    with _sharing:
        if key not in _shared or _shared[key].failure:
            _shared[key] = Server(on)
        return _shared[key]
