"""Saves tests the seconds that importing torch takes, by forking interpreters that have imported it.

    forkserver.py --serve SOCKET     imports torch, prints a line, and serves
    forkserver.py SOCKET -u PROGRAM  stands in for `python -u PROGRAM`

The fork gets the client's descriptors, environment, folder, cores and process group, and dies with it.
"""

import fcntl
import json
import os
import runpy
import signal
import socket
import sys

DESCRIPTORS = 7


def ask(path: str, program: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(path)
        request = [program, dict(os.environ), os.getcwd(), list(os.sched_getaffinity(0)), os.getpgrp()]
        socket.send_fds(server, [json.dumps(request).encode()], range(DESCRIPTORS))
        server.recv(1)


def serve(path: str) -> None:
    import torch.distributed  # noqa: F401, PLC0415

    # The low descriptors are for those that each fork takes over.
    for _ in range(DESCRIPTORS):
        os.open(os.devnull, os.O_RDONLY)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    listener.listen()
    print("ready", flush=True)
    while True:
        client, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            become(client)
        client.close()


def become(client: socket.socket) -> None:
    request, descriptors, _, _ = socket.recv_fds(client, 1 << 20, DESCRIPTORS)
    program, environment, folder, cores, group = json.loads(request)
    # The kernel sends SIGIO, which is fatal, when the client's end closes.
    fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(client, fcntl.F_SETFL, os.O_ASYNC)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.sched_setaffinity(0, cores)
    os.setpgid(0, group)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(":"))
    for entry in sys.path:
        if os.path.exists(customization := os.path.join(entry, "sitecustomize.py")):
            runpy.run_path(customization)
            break
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        ask(sys.argv[1], sys.argv[-1])
