"""`perdure up`, `worker` and `serve`."""

from typing import Annotated

import typer

from perdure.plugin.commands import invocation, opened, tell
from perdure.worker.duty import Duty

app = typer.Typer()

Port = Annotated[int, typer.Option(min=0, max=65_535, help="For the HTTP API. 0 takes any free one.")]
Host = Annotated[str, typer.Option(help="Any address but loopback needs authentication.")]
Monitor = Annotated[
    str | None, typer.Option(metavar="[HOST:]PORT", help="Serve /livez, /readyz and /metrics here, to anyone.")
]


@app.command()
def up(
    port: Port = 8787,
    host: Host = "127.0.0.1",
    monitor: Monitor = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Pick up edits to the settings, to applied files, and to tools and stages.")
    ] = False,
) -> None:
    """Run the worker and the HTTP API: wake agents, deliver their messages and resume interrupted runs."""
    _stand((host, port), "all", monitor, reload=reload)


@app.command()
def worker(
    duty: Annotated[
        Duty, typer.Option(help="`maintenance` is erasure, expiry and retention. Only it deletes.")
    ] = "all",
    monitor: Monitor = None,
) -> None:
    """Run a worker alone. Any number may share a store and a Temporal namespace."""
    _stand(None, duty, monitor)


@app.command()
def serve(port: Port = 8787, host: Host = "127.0.0.1", monitor: Monitor = None) -> None:
    """Run the HTTP API and the console alone. It needs no Temporal: events wait in the store for a worker."""
    _stand((host, port), None, monitor)


def _stand(api: tuple[str, int] | None, duty: Duty | None, monitor: str | None, *, reload: bool = False) -> None:
    import asyncio

    from perdure.core.listening import Address
    from perdure.server import up as process

    monitored = Address.parse(monitor) if monitor else None
    with opened() as services:
        reloader = None
        if reload:
            from perdure.server.reloading import Reloader

            reloader = Reloader(services, invocation.config, tell)
        address = Address(*api) if api else None
        asyncio.run(process.up(services, tell, api=address, duty=duty, monitor=monitored, reloader=reloader))
    if reloader and reloader.wants_restart:
        reloader.restart()
