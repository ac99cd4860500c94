"""The two ends of the gateway's benchmark.

stream.py serve PORT   serves /big, and streams a reply whose pieces hold the time of sending
stream.py call URL     prints the median milliseconds to a reply's first piece, and of a piece's way
"""
import http.client
import http.server
import json
import statistics
import sys
import time
import urllib.parse

BLOCK, BLOCKS, CALLS, PIECES = bytes(1 << 20), 2000, 100, 10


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

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for _ in range(PIECES):
            event = dict(choices=[dict(index=0, delta=dict(content=str(time.monotonic())))])
            self.send_piece(f"data: {json.dumps(event)}\n\n".encode())
            time.sleep(0.002)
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


if sys.argv[1] == "serve":
    http.server.ThreadingHTTPServer(("", int(sys.argv[2])), Server).serve_forever()
else:
    call(urllib.parse.urlsplit(sys.argv[2]))
