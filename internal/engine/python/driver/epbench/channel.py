"""The process's link to its rank. This module loads before torch does, so it can report a missing torch."""

from __future__ import annotations

import ctypes
import faulthandler
import json
import mmap
import os
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

# The descriptors that the rank passes. See process.go.
SOCKET, MEMORY, STACKS = 3, 4, 5
# The words at the start of shared memory, which the rank reads as signs of life.
STEPS, TICKS, WAITING = range(3)

PR_SET_PDEATHSIG = 1


class Channel:
    """Carries one line of JSON for each call and each reply. Arrays go through the shared memory."""

    def __init__(self) -> None:
        self.lines = socket.socket(fileno=SOCKET).makefile("rw", encoding="utf-8")
        self.memory = mmap.mmap(MEMORY, 0)
        self.board = memoryview(self.memory).cast("q")

    def send(self, **message: object) -> None:
        self.lines.write(json.dumps(message) + "\n")
        self.lines.flush()

    def receive(self) -> Any:
        line = self.lines.readline()
        if not line:
            # The rank has closed the engine. A library's destructors could hang, so none is run.
            os._exit(0)
        return json.loads(line)

    def ask(self, question: str, **details: object) -> Any:
        """Calls the rank back in the middle of one of its own calls."""
        self.send(question=question, **details)
        return self.receive()

    def tick(self) -> None:
        """Shows that something slow is getting on."""
        self.board[TICKS] += 1

    def find_spec(self, *_: object) -> None:
        """As the first entry of sys.meta_path, counts each import as progress and finds nothing."""
        self.tick()


def main() -> NoReturn:
    # The rank asks for this too, but --python may name a script that runs the interpreter as a child.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(signal.SIGURG, STACKS)
    channel = Channel()
    sys.meta_path.insert(0, channel)
    request = channel.receive()
    adapter_file = request["arguments"]["filename"]
    try:
        from epbench.driver import Driver  # noqa: PLC0415

        driver = Driver(channel)
        while True:
            channel.send(result=getattr(driver, request["call"])(**request["arguments"] or {}))
            request = channel.receive()
    except BaseException as error:
        report(channel, error, adapter_file)


def report(channel: Channel, error: BaseException, adapter_file: str) -> NoReturn:
    """Prints the traceback, tells the rank, and waits to be ended."""
    # A record keeps only the last lines that a rank printed.
    traceback.print_exception(type(error), error, error.__traceback__, limit=-4)
    line = 0
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == adapter_file:
            line = frame.lineno or 0
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename == adapter_file:
        line = error.lineno or 0
        text = error.msg
    missing = (error.name or "?") if isinstance(error, ImportError) else ""
    channel.send(error={"type": type(error).__name__, "text": text, "line": line, "module": missing})
    # If this process ended now, its peers would fail too, and might be blamed.
    while True:
        channel.receive()
