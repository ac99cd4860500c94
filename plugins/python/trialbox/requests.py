"""A request under way, whose replies a thread or a coroutine waits for."""

import contextlib
import queue
import socket
import threading
from collections.abc import Callable
from typing import TypeVar

from . import errors
from .operations import CREDIT, PIECE, UNTAKEN_MAX, Operation, as_piece, data_of
from .server import Message, Server

T = TypeVar("T")


class Request:
    def __init__(self, server: Server, first: Message | None = None, is_ahead: bool = False) -> None:
        self.server, self.is_ahead = server, is_ahead  # a pool's, for which nobody waits yet
        self.replies: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.wake: Callable[[], object] | None = None  # called on the reading thread, after each reply
        self.is_over = self.is_cancelled = False
        self._spent = 0  # credit that the server has not got back yet
        self._lock = threading.Lock()
        self.id = server.open(self._take)
        if first:
            self.send(first)

    def send(self, message: Message) -> None:
        self.server.send({"id": self.id, **message})

    def receive(self) -> Message:
        reply = self.replies.get()
        if "error" in reply:
            raise errors.from_reply(reply["error"])
        self._spent += "data" in reply or reply.get("event") == "entry"
        if self._spent == CREDIT // 2:
            self.send({"op": "credit", "credit": self._spent})
            self._spent = 0
        return reply

    def cancel(self) -> None:
        """For a caller that no longer waits. A sandbox that the request starts all the same is stopped."""
        with self._lock:
            self.is_cancelled, self.wake = True, None
        while not self.replies.empty():
            self._discard(self.replies.get())
        if not self.is_over:
            self.send({"op": "cancel"})

    def _take(self, reply: Message) -> None:
        if reply.get("event") == "waiting" and "room" in reply["reason"] and not self.is_ahead:
            self.server.note_wait(reply["reason"])
        with self._lock:
            self.is_over = "event" not in reply
            if self.is_cancelled:
                return self._discard(reply)
            self.replies.put(reply)
            if self.wake:
                self.wake()

    def _discard(self, reply: Message) -> None:
        if "sandbox" in reply.get("result", ()):
            self.server.drop(reply["result"]["sandbox"])


def run(request: Request, operation: Operation[T]) -> T:
    """Whatever ends it early, such as Ctrl-C, cancels the request."""
    try:
        message = next(operation)
        while True:
            if message:
                request.send(message)
            message = operation.send({} if message else request.receive())
    except StopIteration as end:
        result: T = end.value
        return result
    except BaseException:
        request.cancel()
        raise


def relay(request: Request) -> socket.socket:
    """A socket whose bytes pass through a `connect` request that has connected."""
    ours, theirs = socket.socketpair()
    room = threading.Semaphore(UNTAKEN_MAX)

    def send() -> None:
        with contextlib.suppress(OSError):
            while room.acquire() and (data := ours.recv(PIECE)):
                request.send({"op": "input", **as_piece(data)})
        request.send({"op": "input", "end": True})

    def receive() -> None:
        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        with contextlib.suppress(OSError, errors.Error):
            while "event" in (reply := request.receive()):
                if reply["event"] == "taken":
                    room.release()
                else:
                    ours.sendall(data_of(reply))
        request.cancel()
        with ours, contextlib.suppress(OSError):
            ours.shutdown(socket.SHUT_RDWR)
            room.release()
            sender.join()

    threading.Thread(target=receive, daemon=True).start()
    return theirs
