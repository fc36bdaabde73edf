"""The MCP servers that the settings name, and those of their tools that a reference selects."""

from typing import Literal

from perdure.core.errors import InputError, NotFoundError
from perdure.core.text import one_line, suggest
from perdure.engine.services import Services
from perdure.tools.mcp.entries import Entry
from perdure.tools.mcp.names import Selection
from perdure.tools.mcp.server import Offer, Server


def offers_of(services: Services, selection: Selection, reference: str) -> list[Offer]:
    """Starts the server, unless its tools are known. `reference` is how the selection was written."""
    check_enabled(services, selection.server)
    offers = _server(services, selection.server).offers()
    if selection.name is None:
        return list(offers.values())
    if selection.name not in offers:
        known = [each.reference for each in offers.values()]
        raise NotFoundError(
            f"The MCP server `{selection.server}` has no tool `{reference}`. {suggest(reference, known)}"
        )
    return [offers[selection.name]]


def check_enabled(services: Services, name: str) -> None:
    if services.settings.mcp_servers[name].disabled:
        raise InputError(f"The MCP server `{name}` is disabled. Remove `disabled` from `mcp_servers.{name}`.")


def check_entry(services: Services, name: str) -> None:
    """Refuse what is wrong with a server's settings, such as a variable that is not set, without starting it."""
    check_enabled(services, name)
    Entry(name, services.settings.mcp_servers[name])


def check_server(services: Services, name: str) -> tuple[Literal["ok", "warning"], str]:
    """Connect and list its tools, calling none. Raises a PerdureError that says what to mend."""
    if name not in (servers := services.settings.mcp_servers):
        raise NotFoundError(f"No server `{name}` is declared under `mcp_servers`. {suggest(name, servers)}")
    if servers[name].disabled:
        return "ok", "It is disabled, so it was not tried."
    tools = [each.reference.removeprefix(f"{name}.") for each in offers_of(services, Selection(name), name)]
    if not tools:
        return "warning", "It answers, and has no tools. Perdure does not use a server's resources or prompts."
    return "ok", f"{len(tools)} tool{'' if len(tools) == 1 else 's'}: {one_line(', '.join(tools), 100)}"


def _server(services: Services, name: str) -> Server:
    def make() -> Server:  # It starts nothing, since the lock of `once` is held meanwhile.
        server = Server(name, services.settings.mcp_servers[name])
        services.closing.callback(server.close)
        return server

    return services.once(("mcp_server", name), make)
