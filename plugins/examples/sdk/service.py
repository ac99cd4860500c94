"""The service behind the SDK. Trials use port 8765, and the experiment keeps accounts on 8766."""
import http.server
import json
import secrets
import threading

accounts = {}


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, value):
        self.send_response(404 if value is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


class Public(Handler):
    def do_POST(self):
        city, grams = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        account = next((each for each in list(accounts.values()) if each["token"] == self.headers["Authorization"]), None)
        if account:
            account["parcels"].append({"city": city, "grams": grams})
        self.reply(account and "booked")


class Admin(Handler):
    def do_PUT(self):
        accounts[self.path] = {"token": secrets.token_hex(), "parcels": []}
        self.reply(accounts[self.path])

    def do_GET(self):
        self.reply(accounts.get(self.path))

    def do_DELETE(self):
        self.reply(accounts.pop(self.path, {}))


public = http.server.ThreadingHTTPServer(("127.0.0.1", 8765), Public)
threading.Thread(target=public.serve_forever, daemon=True).start()
http.server.ThreadingHTTPServer(("127.0.0.1", 8766), Admin).serve_forever()
