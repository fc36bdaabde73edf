"""Temporal by address, behind a gateway that demands TLS with a client certificate or an API key."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
import trustme

KEY = "the-api-key"
SCOUT = {"kind": "persona", "name": "scout", "instructions": "Look.", "memory": {"recall": 0, "capture": False}}


class Relay(grpc.GenericRpcHandler):
    def __init__(self, channel, key):
        self._channel, self._key = channel, key

    def service(self, details):
        def relay(request, context):
            sent = dict(details.invocation_metadata)
            if self._key and sent.get("authorization") != f"Bearer {self._key}":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "no such key")
            kept = [(name, value) for name, value in sent.items() if name.startswith(("client-", "temporal-"))]
            try:
                return self._channel.unary_unary(details.method)(request, timeout=70, metadata=kept)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(relay)


@contextmanager
def gateway(cluster, authority, *, mutual):
    own = authority.issue_cert("127.0.0.1")
    pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
    credentials = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes() if mutual else None, mutual)
    with grpc.insecure_channel(cluster, [("grpc.enable_http_proxy", 0)]) as channel:
        server = grpc.server(ThreadPoolExecutor(64), [Relay(channel, None if mutual else KEY)])
        port = server.add_secure_port("127.0.0.1:0", credentials)
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0)


@pytest.mark.parametrize("mutual", [True, False], ids=["certificate", "key"])
def test_a_run_goes_through_with_the_credential_and_is_refused_without(perdure, cluster, model, mutual):
    authority = trustme.CA()
    ours = authority.issue_cert("worker.example.com")
    files = {"ca": authority.cert_pem, "cert": ours.cert_chain_pems[0], "key": ours.private_key_pem}
    for name, pem in files.items():
        pem.write_to_path(perdure.home / name)
    perdure.configure(**model.settings(), temporal_ca="ca")
    perdure.apply(SCOUT)
    certificate = {f"PERDURE_TEMPORAL_{name.upper()}": str(perdure.home / name) for name in ("cert", "key")}
    right, wrong = (certificate, {}) if mutual else ({"PERDURE_TEMPORAL_API_KEY": each} for each in (KEY, "s3cret"))

    with gateway(cluster, authority, mutual=mutual) as address:
        perdure.environment["PERDURE_TEMPORAL_ADDRESS"] = address
        refused = perdure.spawn("worker", **wrong)
        assert perdure.json("run", "scout", "Go.", **right)[0]["status"] == "completed"
        said = perdure.finish(refused, status=1).stderr

    assert f"Cannot reach Temporal at {address}" in said
    assert "s3cret" not in said
