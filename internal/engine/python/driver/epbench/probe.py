"""Says what an interpreter has installed, for `epbench engines` and `doctor`. See probe.go."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from typing import Any


def find(modules: list[str]) -> list[str]:
    """Returns those of the top-level modules that are installed. It imports none, since that takes seconds."""
    # NIXL's wheels have a module for each version of CUDA, which can be installed alone.
    suffixes = ("", "_cu12", "_cu13")
    return [name for name in modules if any(importlib.util.find_spec(name + suffix) for suffix in suffixes)]


def load(filename: str, source: str, factories: list[str]) -> dict[str, object]:
    """Imports an adapter and its library, which shows a library that was built for another torch."""
    torch = importlib.import_module("torch")
    adapter = importlib.import_module("epbench.driver").load_module(filename, source)
    versions = [getattr(getattr(adapter, name), "version", "") for name in factories]
    version = next(filter(None, versions), "unknown")
    return {"version": str(version), "torch": torch.__version__, "cuda": torch.cuda.is_available()}


def main() -> None:
    # Libraries print as they load, so the reply gets standard output to itself.
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    request: dict[str, Any] = json.load(sys.stdin)
    answer: object
    try:
        answer = load(**request) if "source" in request else {"found": find(**request)}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    json.dump(answer, reply)
    reply.flush()
    # A library's destructors could hang, so none is run.
    os._exit(0)
