"""A stand-in, on loopback, for the calls of a Confluent schema registry that are used.

Its paths, error codes, contexts and soft deletes follow the server's source.
"""

import base64
import io
import json
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

import avro.schema
import fastavro
from avro.compatibility import ReaderWriterCompatibilityChecker


class StandInRegistry:
    """`tls` is a server's `ssl.SSLContext`."""

    def __init__(self, login=None, tls=None):
        self.entries = []
        self.subjects = defaultdict(list)
        """The id of each version."""
        self.soft_deleted = set()
        self.is_down = False
        self.knows_guids = True
        self._login = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = registry._reply(self.path, self.headers["Authorization"], body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, schema, **extra):
        """With no checks, as an import or an older server would."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **extra}
        if entry not in self.entries:
            self.entries.append(entry)
        if (number := self.entries.index(entry) + 1) not in self.subjects[subject]:
            self.subjects[subject].append(number)
        return number

    def encoder(self, subject, schema):
        header = b"\0" + self.add(subject, schema).to_bytes(4, "big")
        parsed = fastavro.parse_schema(schema)

        def encode(record):
            body = io.BytesIO()
            fastavro.schemaless_writer(body, parsed, record)
            return header + body.getvalue()

        return encode

    def decode(self, payload):
        schema = json.loads(self.entries[int.from_bytes(payload[1:5], "big") - 1]["schema"])
        return fastavro.schemaless_reader(io.BytesIO(payload[5:]), schema)

    def _reply(self, url, authorization, body):
        if self.is_down:
            return _error(50001, "Error in the backend data store")
        if self._login and authorization != self._login:
            return _error(401, "Unauthorized")
        query = dict(parse_qsl(urlsplit(url).query))
        match [unquote(part) for part in urlsplit(url).path.strip("/").split("/")]:
            case ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["schemas", "ids", number]:
                return self._by_id(int(number), query)
            case ["schemas", "ids", number, "versions"]:
                status, found = self._by_id(int(number), query)
                return status, [found] if status == 200 else found
            case ["schemas", "guids", guid] if self.knows_guids:
                if not 1 <= uuid.UUID(guid).int <= len(self.entries):
                    return _error(40403, f"Schema {guid} not found")
                return 200, self._shown(uuid.UUID(guid).int, query)
            case ["subjects", subject, "versions"]:
                return self._register(subject, json.loads(body))
            case ["subjects", subject]:
                return self._version(subject, len(self.subjects[subject]), query)
            case ["subjects", subject, "versions", version]:
                return self._version(subject, int(version), query)
        return _error(404, "HTTP 404 Not Found")

    def _by_id(self, number, query):
        """Outside the default context, an id is found only through a subject that has it."""
        holders = [subject for subject, ids in self.subjects.items() if number in ids]
        for subject in holders:
            context, _, name = subject.rpartition(":")
            if not context or name == query.get("subject"):
                return 200, self._shown(number, query) | {"subject": subject, "version": 1}
        return _error(40403, f"Schema {number} not found")

    def _version(self, subject, version, query):
        hidden = subject in self.soft_deleted and query.get("deleted") != "true"
        if hidden or not self.subjects[subject]:
            return _error(40401, f"Subject '{subject}' not found.")
        if not 1 <= version <= len(self.subjects[subject]):
            return _error(40402, f"Version {version} not found.")
        shown = self._shown(self.subjects[subject][version - 1], query)
        return 200, shown | {"subject": subject, "version": version}

    def _register(self, subject, request):
        """Avro must be backward compatible, which is the default."""
        if request.get("schemaType", "AVRO") == "AVRO":
            request.pop("schemaType", None)
            for number in [] if request.get("references") else self.subjects[subject][-1:]:
                texts = request["schema"], self.entries[number - 1]["schema"]
                checker = ReaderWriterCompatibilityChecker()
                if faults := checker.get_compatibility(*map(avro.schema.parse, texts)).messages:
                    return _error(
                        409,
                        "Schema being registered is incompatible with an earlier schema for "
                        f'subject "{subject}", details: {sorted(faults)}',
                    )
        number = self.add(subject, **{name: part for name, part in request.items() if part})
        return 200, self._shown(number, {"format": "serialized"})

    def _shown(self, number, query):
        entry = self.entries[number - 1] | {"id": number, "guid": str(uuid.UUID(int=number))}
        if entry.get("schemaType") == "PROTOBUF" and query.get("format") != "serialized":
            entry["schema"] = 'syntax = "proto3"; // The server gives the text of the file here.'
        return entry


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}
