"""A loopback HTTP server in a thread, for test services that take and return JSON."""

import json
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import Loopback


class JsonServer(Loopback):
    """Subclasses define `answer(path, headers, raw_body) -> (status, headers, JSON value or bytes)`."""

    def handler(self):
        return _Handler


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, value = self.server.service.answer(self.path, self.headers, raw)
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def aws_environment(**endpoints):
    """What makes boto3 talk to test servers and to nothing else, in this process or another."""
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        **{f"AWS_ENDPOINT_URL_{service.upper()}": url for service, url in endpoints.items()},
    }
