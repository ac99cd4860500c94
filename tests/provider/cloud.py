#!/usr/bin/env python3
"""Bedrock, Vertex, Azure and their token services, on loopback: cloud.py PORT FOLDER PROVIDER_PORT KEY

It checks a request's credentials and form as its cloud does, and has provider.py, which is at
PROVIDER_PORT and takes KEY, play the model. Test scripts start it through cloud-lib.sh.

A bearer token or API key is good if it starts with "good-". The secret of the AWS key ID is
"secret-of-ID", and one that starts with "ASIA" needs the session token "session-of-ID". In FOLDER:

  revoked     Tokens and key IDs that are no longer good, one on a line.
  google.pub  The key that checks a service account's signature.
  log         Gets a JSON line for each request: path, headers, body, status, and `who`, which is its
              token or key ID.
"""
import base64
import http.client
import http.server
import itertools
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import uuid
from typing import Any

sys.dont_write_bytecode = True
import cloud_aws

PORT, FOLDER, PROVIDER_PORT, KEY = int(sys.argv[1]), pathlib.Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
VERTEX = r"/v1(?:beta1)?(?:/projects/lab/locations/[\w-]+)?/publishers/(\w+)/models/([^:/]+):(\w+)(\?alt=sse)?"
AZURE = r"/openai(?:/v1|/deployments/[^/]+(?=.*\?api-version=))(/chat/completions|/responses)(?:\?.*)?"
lock = threading.Lock()

Json = dict[str, Any]
Reply = tuple[int, str, bytes]  # status, content type, body


class Refused(Exception):
    """Its arguments are a status and a message."""


def require(condition: object, status: int, message: str) -> None:
    if not condition:
        raise Refused(status, message)


def as_json(value: Json, status: int = 200) -> Reply:
    return status, "application/json", json.dumps(value).encode()


def ask_model(path: str, body: Json) -> Reply:
    connection = http.client.HTTPConnection("127.0.0.1", PROVIDER_PORT)
    connection.request("POST", path, json.dumps(body),
                       {"x-api-key": KEY, "x-goog-api-key": KEY, "authorization": f"Bearer {KEY}"})
    reply = connection.getresponse()
    return reply.status, reply.headers["content-type"], reply.read()


def is_good_assertion(assertion: str) -> bool:
    parts = assertion.split(".")
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
    with tempfile.NamedTemporaryFile() as file:
        file.write(signature)
        file.flush()
        checked = subprocess.run(["openssl", "dgst", "-sha256", "-verify", FOLDER / "google.pub", "-signature", file.name],
                                 input=".".join(parts[:2]).encode(), capture_output=True, check=False)
    said = json.loads(claims)
    return (checked.returncode == 0 and "=" not in assertion and json.loads(header)["alg"] == "RS256"
            and said["iss"] == "robot@lab.example" and said["aud"] == "https://oauth2.googleapis.com/token"
            and said["scope"].endswith("/cloud-platform") and said["iat"] <= time.time() < said["exp"] <= said["iat"] + 3600)


def give_token(form: dict[str, str]) -> Reply:
    if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
        good = is_good_assertion(form["assertion"])
    else:
        good = form["client_id"] == "lab" and form["client_secret"] == "a+b&c=d" and (
            form["refresh_token"] == "1//refresh" if form["grant_type"] == "refresh_token"
            else form["grant_type"] == "client_credentials" and form["scope"].endswith(".azure.com/.default"))
    if not good:
        return as_json(dict(error="invalid_grant", error_description="Not known here."), 400)
    return as_json(dict(access_token=f"good-{uuid.uuid4().hex}", expires_in=3599, token_type="Bearer"))


def bedrock(model: str, action: str, body: Json) -> Reply:
    if action == "count-tokens":
        return as_json(dict(inputTokens=100))
    require("model" not in body and "stream" not in body, 400, "Extra inputs are not permitted")
    converse, streams = action.startswith("converse"), action.endswith("stream")
    require(converse or body.get("anthropic_version"), 400, "anthropic_version: Field required")
    roles = [message.get("role") for message in body.get("messages", [])]
    require(not converse or all(a != b for a, b in itertools.pairwise(roles)), 400, "A conversation must alternate")
    status, _, data = ask_model("/v1/messages", body | dict(model=model, stream=streams))
    if status != 200:
        raise Refused(status, json.loads(data)["error"]["message"])
    if not streams:
        return as_json(cloud_aws.converse_reply(json.loads(data)) if converse else json.loads(data))
    kind = "application/vnd.amazon.eventstream"
    if b'{"broken' in data:  # the fault "malformed"
        return 200, kind, cloud_aws.frame("event", "messageStart", dict(role="assistant")).replace(b"role", b"mole")
    events = [json.loads(line) for line in re.findall(rb"^data: (.*)", data, re.M)]
    return 200, kind, b"".join(cloud_aws.frames(events, converse))


def vertex(maker: str, model: str, action: str, query: str | None, body: Json) -> Reply:
    if maker == "google":
        return ask_model(f"/v1beta/models/{model}:{action}{query or ''}", body)
    if model == "count-tokens":
        return ask_model("/v1/messages/count_tokens", body)
    require(body.get("anthropic_version") and "model" not in body, 400, "Not a request for Vertex")
    require(bool(body.get("stream")) == (action == "streamRawPredict"), 400, "`stream` does not fit the route")
    return ask_model("/v1/messages", body | dict(model=model))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    who = ""

    def log_message(self, *_: Any) -> None:
        pass

    def check_credentials(self, data: bytes, key_header: str, status: int) -> None:
        given = self.headers.get_all("authorization", []) + self.headers.get_all(key_header, [])
        require(len(given) == 1, status, f"{len(given)} credentials were given")
        if given[0].startswith("AWS4"):
            self.who = given[0].partition("Credential=")[2].partition("/")[0]
            good = cloud_aws.is_signed(self.command, self.path, self.headers, data)
        else:
            self.who = given[0].removeprefix("Bearer ")
            good = self.who.startswith("good-")
        require(good and self.who not in (FOLDER / "revoked").read_text().split(), status,
                f"Not valid: {self.who} {self.headers.get('x-amz-security-token', '')}")

    def answer(self, data: bytes) -> Reply:
        if self.path.endswith("/token"):
            return give_token(dict(urllib.parse.parse_qsl(data.decode())))
        if found := re.fullmatch(r"/model/([^/]+)/([a-z-]+)(?:\?.*)?", self.path):
            self.check_credentials(data, "x-api-key", 403)
            return bedrock(urllib.parse.unquote(found[1]), found[2], json.loads(data))
        if found := re.fullmatch(VERTEX, self.path):
            self.check_credentials(data, "x-goog-api-key", 401)
            return vertex(found[1], found[2], found[3], found[4], json.loads(data))
        if found := re.fullmatch(AZURE, self.path):
            self.check_credentials(data, "api-key", 401)
            return ask_model("/v1" + found[1], json.loads(data))
        raise Refused(404, "no such route")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.who = ""
        try:
            status, kind, reply = self.answer(data)
        except Refused as refused:
            said = dict(message=refused.args[1])
            status, kind, reply = as_json(said if self.path.startswith("/model/") else dict(error=said), refused.args[0])
        with lock, open(FOLDER / "log", "a", encoding="utf-8") as log:
            headers = {name.lower(): value for name, value in self.headers.items()}
            print(json.dumps(dict(path=self.path, headers=headers, body=data.decode(), status=status, who=self.who)), file=log)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for start in range(0, len(reply), 101):  # so that frames come in pieces
            piece = reply[start : start + 101]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


Server(("127.0.0.1", PORT), Handler).serve_forever()
