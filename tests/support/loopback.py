"""An HTTP server on loopback that serves from a thread for the length of a `with` block."""

import threading
from contextlib import suppress
from functools import cached_property
from http.server import ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # The tests kill its clients.
            raise


class Loopback:
    """A subclass's `handler()` gives the class for requests, which finds this object as `self.server.service`."""

    @cached_property
    def url(self):
        return f"http://127.0.0.1:{self._server.server_port}"

    @cached_property
    def _server(self):
        server = _Server(("127.0.0.1", 0), self.handler())
        server.service = self
        return server

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
