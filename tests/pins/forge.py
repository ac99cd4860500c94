#!/usr/bin/python3
"""forge.py PACK KIND prints a pack whose layers are replaced by a hostile or unusual stream.
With KIND a number, it is the pack with a few bytes of its layers changed at random."""
import hashlib
import random
import struct
import sys

TIME = 1_500_000_000_123_456_789
pack = open(sys.argv[1], "rb").read()
head, layers = pack.split(b"}\nlayers\n", 1)
wanted = layers[24:88]


def frame(kind, path, data=b"", mode=0o755, size=None):
    return struct.pack("<HHIQQ", ord(kind), mode, len(path), len(data) if size is None else size, TIME) + path + data


def layer(name, *frames):
    return frame("L", name) + frame("d", b".") + b"".join(frames)


def digest(data):
    return hashlib.blake2b(data, digest_size=32).digest()


def name_of(*items):
    """The name of a layer, as docs/pins.md defines it."""
    listing = b"layer 1\0"
    for kind, path, data, mode in (("d", b".", b"", 0o755), *items):
        listing += path + b"\0" + struct.pack("<QQQ", ord(kind) << 16 | mode, len(data), 0 if path == b"." else TIME)
        listing += digest(data) if data else bytes(32)
    return digest(listing).hex().encode()


def honest():
    """Two layers that share a file, and then the pack's own."""
    first = [("d", b"odd", b"", 0o500), ("f", b"odd/big", b"shared" * 50000, 0o440), ("l", b"odd/link", b"big", 0o777),
             ("x", b"odd/out", b"", 0), ("d", b"tmp", b"", 0o1777)]
    second = [("f", b"again", *first[1][2:])]
    return (layer(name_of(*first), *(frame(*item) for item in first)) +
            layer(name_of(*second), frame("h", b"again", name_of(*first) + b"/odd/big", 0o440)) + layers)


def changed(seed):
    dice, data = random.Random(seed), bytearray(layers)
    for _ in range(dice.randint(1, 4)):
        data[dice.randrange(len(data))] = dice.choice((0, 1, 46, 47, 255, dice.randrange(256)))
    return data


outside = frame("l", b"out", b"/media/outside")
setuid = ("f", b"su", b"x", 0o4755)
STREAMS = {
    "planted": layer(wanted, frame("f", b"evil", b"x")),
    "up": layer(wanted, frame("d", b".."), frame("f", b"../evil", b"x")),
    "absolute": layer(wanted, frame("f", b"/media/outside/evil", b"x")),
    "through": layer(wanted, outside, frame("f", b"out/evil", b"x")),
    "over": layer(wanted, frame("l", b"out", b"/media/outside/evil"), frame("f", b"out", b"x")),
    "steal": layer(wanted, outside, frame("h", b"stolen", wanted + b"/out/private")),
    "climb": layer(wanted, frame("h", b"stolen", wanted + b"/../../../../../outside/private")),
    "setuid": layer(name_of(setuid), frame(*setuid)),
    "huge": layer(wanted, frame("f", b"big", size=2**63)),
    "deep": layer(wanted, *(frame("d", b"/".join([b"d"] * n)) for n in range(1, 300))),
    "rootless": frame("f", b"evil", b"x"),
    "empty": b"",
}
kind = sys.argv[2]
stream = changed(kind) if kind.isdigit() else honest() if kind == "honest" else STREAMS[kind] + frame("E", b"")
sys.stdout.buffer.write(head + b"}\nlayers\n" + stream)
