"""Writes archives for the tests of images, also such as no tar program would.

archives.py tar ENTRY...                 a tar archive, to standard output
archives.py oci|saved FOLDER NAME CONFIG LAYER...
                                         adds an image to an OCI layout, or to what `docker save` writes

An ENTRY is FOLDER/, FILE=TEXT, LINK->TARGET, HARD_LINK=>TARGET or DEVICE!. CONFIG is JSON.
"""
import gzip
import hashlib
import io
import json
import pathlib
import platform
import re
import sys
import tarfile

OCI = "application/vnd.oci.image."
KINDS = {"/": tarfile.DIRTYPE, "=": tarfile.REGTYPE, "->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE, "!": tarfile.CHRTYPE}


def write_tar(entries):
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for entry in entries:
            name, sign, rest = re.fullmatch(r"(.*?)(=>|->|=|!$|/$)(.*)", entry, re.S).groups()
            info = tarfile.TarInfo(name)
            info.type, info.mode = KINDS[sign], 0o755
            data = rest.encode() if info.isreg() else b""
            info.size, info.linkname = len(data), "" if info.isreg() else rest
            archive.addfile(info, io.BytesIO(data))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def add_blob(folder, kind, data):
    path = folder / "blobs/sha256" / digest(data)[7:]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}


def read(path, otherwise):
    return json.loads(path.read_text()) if path.exists() else otherwise


def add_oci(folder, name, config, layers):
    manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json",
                "config": add_blob(folder, "config.v1+json", config),
                "layers": [add_blob(folder, "layer.v1.tar+gzip", gzip.compress(layer, 1, mtime=0)) for layer in layers]}
    item = add_blob(folder, "manifest.v1+json", json.dumps(manifest).encode())
    index = read(folder / "index.json", {"schemaVersion": 2, "manifests": []})
    index["manifests"].append(item | {"annotations": {"org.opencontainers.image.ref.name": name}})
    (folder / "index.json").write_text(json.dumps(index))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def add_saved(folder, name, config, layers):
    files = {digest(config)[7:] + ".json": config} | {digest(layer)[7:] + "/layer.tar": layer for layer in layers}
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    item = {"Config": list(files)[0], "RepoTags": [name], "Layers": list(files)[1:]}
    (folder / "manifest.json").write_text(json.dumps(read(folder / "manifest.json", []) + [item]))


def add_image(kind, folder, name, given, *paths):
    layers = [pathlib.Path(path).read_bytes() for path in paths]
    config = {"os": "linux", "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
              "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}} | json.loads(given)
    {"oci": add_oci, "saved": add_saved}[kind](pathlib.Path(folder), name, json.dumps(config).encode(), layers)


if sys.argv[1] == "tar":
    write_tar(sys.argv[2:])
else:
    add_image(*sys.argv[1:])
