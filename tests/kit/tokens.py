"""An OAuth token server on loopback, for one client's credentials."""

import base64
import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "kafka"


class TokenServer(ThreadingHTTPServer):
    def __init__(self, client, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.client = client
        self.login = "Basic " + base64.b64encode(f"{client}:{secret}".encode()).decode()
        self.key = rsa.generate_private_key(65537, 2048)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.keys_url = f"http://127.0.0.1:{self.server_port}/keys"

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.server.key.public_key(), as_dict=True)
        self._reply(200, {"keys": [key | {"kid": "1"}]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_known = self.headers["Authorization"] == self.server.login
        if not is_known or form["grant_type"] != ["client_credentials"]:
            return self._reply(401, {"error": "invalid_client"})
        now = int(time.time())
        claims = {"sub": self.server.client, "aud": AUDIENCE, "iat": now, "exp": now + 3600}
        claims["scope"] = form["scope"][0]
        token = jwt.encode(claims, self.server.key, "RS256", {"kid": "1"})
        return self._reply(200, {"access_token": token, "token_type": "Bearer"})

    def _reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
