"""`offer NAME` holds one of each thing that processes can share, until its input ends.
`seek NAME PORT` prints those that it can reach. Both stay on loopback."""

import ctypes
import glob
import os
import socket
import sys
import zlib

mode, name = sys.argv[1:3]
libc = ctypes.CDLL(None)
key = zlib.crc32(name.encode()) >> 1
files = [f"{folder}/{name}.offer" for folder in (os.environ.get("TMPDIR", "/tmp"), "/dev/shm")]


def offer():
    for path in files:
        open(path, "w").close()
    abstract = socket.create_server("\0" + name, family=socket.AF_UNIX)
    tcp = socket.create_server(("127.0.0.1", 0))
    assert libc.shmget(key, 4096, 0o1666) >= 0
    print("ready", tcp.getsockname()[1], flush=True)
    sys.stdin.read()
    abstract.close()


def find_process():
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        try:
            with open(path) as words:
                if words.read().endswith(f"\0offer\0{name}\0"):
                    return int(path.split("/")[2])
        except OSError:
            continue
    raise ProcessLookupError


def find_segment():
    if libc.shmget(key, 0, 0) < 0:
        raise FileNotFoundError


def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True


def seek():
    attempts = {
        "process": find_process,
        "signal": lambda: os.kill(find_process(), 0),
        "file": lambda: os.stat(files[0] if os.path.exists(files[0]) else f"/tmp/{name}.offer"),
        "shm": lambda: os.stat(files[1]),
        "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\0" + name),
        "tcp": connect,
        "sysv": find_segment,
    }
    print(" ".join(what for what, attempt in attempts.items() if works(attempt)) or "nothing")


def connect():
    # From another address, since a socket that is given the port it calls connects to itself.
    socket.create_connection(("127.0.0.1", int(sys.argv[3])), source_address=("127.0.0.2", 0))


offer() if mode == "offer" else seek()
