"""The two ends of the gateway's benchmark.

stream.py serve PORT   serves /big, and streams a reply whose pieces hold the time of sending
stream.py call URL     prints the median milliseconds to a reply's first piece, and of a piece's way
stream.py talk URL     holds a conversation of 200 replies, each a stream of 1,000 tokens
"""
import http.client
import http.server
import json
import random
import statistics
import string
import sys
import time
import urllib.parse

BLOCK, BLOCKS, CALLS, PIECES = bytes(1 << 20), 2000, 100, 10
REPLIES, TOKENS = 200, 1000


class Server(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", len(BLOCK) * BLOCKS)
        self.end_headers()
        for _ in range(BLOCKS):
            self.wfile.write(BLOCK)

    def send_piece(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def send_tokens(self, number: int) -> None:
        """Events as OpenAI's are, with their random padding."""
        draw = random.Random(number)
        words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(1, 6))) for _ in range(300)]
        head = dict(id=f"chatcmpl-{draw.getrandbits(112):x}", object="chat.completion.chunk", created=1800000000,
                    model="m", service_tier="default", system_fingerprint="fp_0123456789")
        for word in draw.choices(words, k=TOKENS):
            choice = dict(index=0, delta=dict(content=" " + word), logprobs=None, finish_reason=None)
            padding = "".join(draw.choices(string.ascii_letters + string.digits, k=10 - len(word)))
            event = json.dumps(head | dict(choices=[choice], obfuscation=padding), separators=(",", ":"))
            self.send_piece(f"data: {event}\n\n".encode())

    def send_times(self) -> None:
        for _ in range(PIECES):
            event = dict(choices=[dict(index=0, delta=dict(content=str(time.monotonic())))])
            self.send_piece(f"data: {json.dumps(event)}\n\n".encode())
            time.sleep(0.002)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if request["max_tokens"] == TOKENS:
            self.send_tokens(len(request["messages"]))
        else:
            self.send_times()
        self.send_piece(b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n')
        self.send_piece(b"")


def call(url):
    connection, firsts, ways = http.client.HTTPConnection(url.netloc), [], []
    body = json.dumps(dict(model="m", stream=True, max_tokens=99, messages=[dict(role="user", content="word " * 2000)]))
    for _ in range(CALLS):
        time.sleep(0.005)  # an agent runs a tool between two calls
        began = time.monotonic()
        connection.request("POST", url.path + "/chat/completions", body.encode())
        pieces = [(time.monotonic(), line) for line in connection.getresponse() if b"content" in line]
        assert len(pieces) == PIECES
        firsts.append(pieces[0][0] - began)
        ways += [came - float(json.loads(line[6:])["choices"][0]["delta"]["content"]) for came, line in pieces[1:]]
    print(statistics.median(firsts) * 1000, statistics.median(ways) * 1000)


def talk(url: urllib.parse.SplitResult) -> None:
    connection, messages = http.client.HTTPConnection(url.netloc), []
    for number in range(REPLIES):
        messages.append(dict(role="user", content=f"Go on with part {number}."))
        body = json.dumps(dict(model="m", stream=True, max_tokens=TOKENS, messages=messages))
        connection.request("POST", url.path + "/chat/completions", body.encode())
        events = [json.loads(line[6:]) for line in connection.getresponse().read().splitlines() if b"content" in line]
        assert len(events) == TOKENS
        messages.append(dict(role="assistant", content="".join(e["choices"][0]["delta"]["content"] for e in events)))


if sys.argv[1] == "serve":
    http.server.ThreadingHTTPServer(("", int(sys.argv[2])), Server).serve_forever()
else:
    dict(call=call, talk=talk)[sys.argv[1]](urllib.parse.urlsplit(sys.argv[2]))
