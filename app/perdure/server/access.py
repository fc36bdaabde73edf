"""Who is asking: a bearer token, a signature, or anyone on this machine while no credential exists."""

import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from perdure.core.names import DEFAULT_TEAM
from perdure.delivery.signatures import is_signed, signers
from perdure.engine.services import Services
from perdure.store import tokens
from perdure.store.tokens import Grant


def is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


def has_credentials(services: Services) -> bool:
    if services.settings.api_token or services.settings.event_secrets:
        return True
    with services.database.read() as connection:
        return tokens.exist(connection)


def check_secrets(services: Services) -> None:
    """Raises SettingsError for a secret that could verify nothing."""
    for team, secret in services.settings.event_secrets.items():
        if secret.get_secret_value():
            signers(secret.get_secret_value(), f"event_secrets.{team}")


class Access:
    def __init__(self, services: Services, bound_to: str) -> None:
        self._services = services
        # Settled at start-up, so that revoking the last token locks the door instead of opening it.
        self._may_be_open = is_loopback(bound_to) and not has_credentials(services)

    def serves(self, headers: Mapping[str, str]) -> bool:
        """A web page can reach this address under a name of its own, by DNS rebinding. Its Host gives it away."""
        host = _host_of(headers)
        return (
            host == "localhost"
            or _address(host) is not None
            or host in map(str.lower, self._services.settings.allowed_hosts)
        )

    def by_token(self, token: str) -> Grant | None:
        own = self._services.settings.api_token
        if own and hmac.compare_digest(token.encode(), own.get_secret_value().encode()):
            return Grant(team=DEFAULT_TEAM, name="api_token", role="operate")
        with self._services.database.read() as connection:
            return tokens.grant_of(connection, token)

    def by_headers(self, headers: Mapping[str, str]) -> Grant | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (grant := self.by_token(token.strip())):
            return grant
        if self._may_be_open and is_loopback(_host_of(headers)) and not has_credentials(self._services):
            return Grant(team=DEFAULT_TEAM, name="loopback", role="operate")
        return None

    def by_signature(self, headers: Mapping[str, str], body: bytes) -> Grant | None:
        for team, secret in self._services.settings.event_secrets.items():
            if secret.get_secret_value() and is_signed(secret.get_secret_value(), headers, body):
                return Grant(team=team, name="signature", role="operate")
        return None


def _host_of(headers: Mapping[str, str]) -> str:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
