"""receiver.py: runs on a node's loopback. It adds each webhook's alerts, and each mail, to a file in /root."""

import json
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def add(name, text):
    with Path("/root", name).open("a") as file:
        file.write(text)


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]:
            add("alerts", json.dumps({**alert, "received": time.time()}) + "\n")
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        """Keeps the URL out of the journal."""


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                add("mail", b"".join(iter(self.rfile.readline, b".\r\n")).decode())
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


threading.Thread(target=HTTPServer(("127.0.0.1", 8099), Webhook).serve_forever).start()
socketserver.TCPServer(("127.0.0.1", 8025), Mail).serve_forever()
