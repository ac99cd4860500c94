"""Each request of the protocol, for plain and for async callers alike.

An operation is a generator. It yields a message to have it sent, or None to get the next reply. The
last reply has the `result`; an error is raised by whoever runs the generator."""

import base64
import dataclasses
import io
import os
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, TypeVar

from .errors import Error, OutputTooLarge, Timeout
from .server import Message
from .values import Completed, Path, Verdict, without_none

PIECE = 256 << 10
UNTAKEN_MAX = 8
CREDIT = 64  # events of up to 64 KiB that may wait for their caller
OUTPUT_MAX = 256 << 20

T = TypeVar("T")
Operation = Generator[Message | None, Message, T]
Data = bytes | str | BinaryIO
Sink = Callable[[bytes], object]


def data_of(message: Message) -> bytes:
    return base64.b64decode(message["data"])


def as_piece(data: bytes) -> Message:
    return {"data": base64.b64encode(data)}


def pieces(data: Data) -> Iterator[Message]:
    data = data.encode() if isinstance(data, str) else data
    file = io.BytesIO(data) if isinstance(data, (bytes, bytearray, memoryview)) else data
    while piece := file.read(PIECE):
        yield as_piece(piece)


def exchange(request: Message, inputs: Iterable[Message] | None = None,
             on_event: Callable[[Message], object] = id) -> Operation[Message]:
    yield request if inputs is None else {**request, "more": True}
    unsent, untaken = None if inputs is None else iter(inputs), 0
    while True:
        while unsent and untaken < UNTAKEN_MAX:
            piece = next(unsent, None)
            yield {"op": "input", **(piece or {"end": True})}
            unsent, untaken = unsent if piece else None, untaken + 1
        reply = yield None
        if "result" in reply:
            return dict(reply["result"])
        if reply["event"] == "taken":
            untaken -= 1
        else:
            on_event(reply)


def execute(place: Message, command: str | Sequence[Path], input: Data | None, cwd: Path | None,
            env: Mapping[str, str] | None, timeout: float | None, on_stdout: Sink | None, on_stderr: Sink | None,
            max_output: int) -> Operation[Completed]:
    argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
    request = without_none(**place, op="exec", argv=argv, cwd=cwd, env=env and dict(env), timeout=timeout,
                           credit=CREDIT)
    stdout, stderr = bytearray(), bytearray()
    sinks = {"stdout": on_stdout or stdout.extend, "stderr": on_stderr or stderr.extend}

    def take(event: Message) -> None:
        sinks.get(event["event"], id)(data_of(event))
        if len(stdout) + len(stderr) > max_output:
            raise OutputTooLarge(f"the command printed over {max_output} bytes", bytes(stdout), bytes(stderr))

    result = yield from exchange(request, None if input is None else pieces(input), take)
    if result["timed_out"]:
        raise Timeout("the command ran out of time", bytes(stdout), bytes(stderr))
    return Completed(result["exit_code"], bytes(stdout), bytes(stderr), result.get("limit"))


def read(place: Message, path: Path, max_size: int | None) -> Operation[bytes]:
    whole = bytearray()

    def take(event: Message) -> None:
        whole.extend(data_of(event))
        if max_size is not None and len(whole) > max_size:
            raise OutputTooLarge(f"{os.fspath(path)} has over {max_size} bytes")

    yield from exchange({**place, "op": "read", "path": path, "credit": CREDIT}, on_event=take)
    return bytes(whole)


def write(place: Message, path: Path, data: Data) -> Operation[None]:
    yield from exchange({**place, "op": "write", "path": path}, pieces(data))


def walk(path: str, name: str, status: os.stat_result) -> Iterator[Message]:
    entry = {"path": name, "mode": stat.S_IMODE(status.st_mode) & 0o777}
    if stat.S_ISLNK(status.st_mode):
        yield {"entry": {**entry, "kind": "link", "target": os.readlink(path)}}
    elif stat.S_ISDIR(status.st_mode):
        yield {"entry": {**entry, "kind": "folder"}}
        for inner in sorted(os.listdir(path)):
            inner_path = os.path.join(path, inner)
            yield from walk(inner_path, os.path.join(name, inner), os.lstat(inner_path))
    elif stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            yield {"entry": {**entry, "kind": "file", "size": status.st_size}}
            yield from pieces(file)
    else:
        raise Error(f"{path} is not a file, a folder or a link")


def copy_in(place: Message, source: Path, path: Path) -> Operation[None]:
    entries = walk(os.fspath(source), "", os.stat(source))
    yield from exchange({**place, "op": "copy_in", "path": path}, entries)


def copy_out(place: Message, path: Path, destination: Path) -> Operation[None]:
    """The names are an agent's. Each entry must be new, in a folder that this has made, so none leads outside."""
    folders: set[str] = set()
    files: list[BinaryIO] = []

    def take(event: Message) -> None:
        if event["event"] == "data":
            files[0].write(data_of(event))
            return
        while files:
            files.pop().close()
        entry = event.get("entry", event)
        folder, _, name = entry["path"].rpartition("/")
        if entry["path"] and (folder not in folders or name in ("", ".", "..") or entry["path"][0] == "/"):
            raise Error(f"the sandbox sent a file out of place: {entry['path']!r}")
        local = os.path.join(destination, entry["path"]) if entry["path"] else os.fspath(destination)
        if entry["kind"] == "link":
            os.symlink(entry["target"], local)
        elif entry["kind"] == "folder":
            os.mkdir(local, entry["mode"] & 0o777 | 0o700)
            folders.add(entry["path"])
        else:
            files.append(open(local, "xb", opener=lambda name, flags: os.open(name, flags, entry["mode"] & 0o777)))

    try:
        yield from exchange({**place, "op": "copy_out", "path": path, "credit": CREDIT}, on_event=take)
    finally:
        while files:
            files.pop().close()


def connect(place: Message, port: int) -> Operation[None]:
    """Ends once it is connected. The request goes on."""
    yield {**place, "op": "connect", "port": port, "more": True, "credit": CREDIT}
    yield None


def verify(place: Message, answer: str | None) -> Operation[Verdict]:
    result = yield from exchange(without_none(**place, op="verify", answer=answer))
    return Verdict(**without_none(**{key.name: result.get(key.name) for key in dataclasses.fields(Verdict)}))


def list_tasks(experiment: Path) -> Operation[list[Message]]:
    events: list[Message] = []
    yield from exchange({"op": "tasks", "experiment": experiment}, on_event=events.append)
    return events
