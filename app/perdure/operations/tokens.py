"""Makes and revokes tokens. An operator's reach is users' tokens, as a product needs when someone signs in."""

import builtins

from perdure.core.model import Frozen
from perdure.operations.base import Operations, operation
from perdure.store import tokens
from perdure.store.tokens import Grant, Role


class Created(Frozen):
    token: str
    """It is not stored, and is shown only this once."""


class TokenOperations(Operations):
    @operation("POST", "/tokens", status=201)
    def create(
        self, name: str, *, role: Role = "operate", user: str | None = None, personas: tuple[str, ...] = ()
    ) -> Created:
        """A token for the team, or one that is bound to a user and, if they are named, to some personas."""
        if user is None:
            self._caller.require("admin", "make a token that is bound to no user")
        grant = Grant(team=self._team, name=name, role=role, user=user, personas=personas)
        with self._database.write() as connection:
            return Created(token=tokens.create(connection, grant))

    @operation("GET", "/tokens")
    def list(self) -> builtins.list[Grant]:
        """By name."""
        with self._database.read() as connection:
            return tokens.listing(connection, self._team)

    @operation("POST", "/tokens/{name}/revoke", status=204)
    def revoke(self, name: str) -> None:
        """Make it useless at once."""
        with self._database.write() as connection:
            if tokens.revoke(connection, self._team, name).user is None:
                self._caller.require("admin", "revoke a token that is bound to no user")
