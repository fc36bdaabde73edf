"""Everything that one process works with, each part opened at first need."""

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Connection

from perdure.budget import operator_caps
from perdure.budget.accounts import Payer, caller
from perdure.budget.caps import Budget
from perdure.budget.ledger import Ledger
from perdure.budget.prices import Cost, Tariff, tariff
from perdure.budget.reservations import Claim
from perdure.core import tracing
from perdure.core.clock import now
from perdure.core.errors import DiskFullError, SettingsError
from perdure.core.metering import Meter
from perdure.core.settings import ApplicationSettings, Settings, expand
from perdure.engine.streaming import Readers, TextWriter
from perdure.llm.declarations import declared
from perdure.llm.messages import Usage
from perdure.personas import bindings, versions
from perdure.personas.persona import Persona
from perdure.store.database import Database
from perdure.store.runs import Run
from perdure.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from perdure.llm.model import Model
    from perdure.memory.service import Memory

T = TypeVar("T")
S = TypeVar("S", bound=ApplicationSettings)

STORE_FILE = "perdure.db"


class Services:
    """What a process shares between runs: its `settings`, its `database`, its models and its `memory`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.opened_at = now()
        self.database = _open_database(settings)
        self.ledger = Ledger(self.database, _caps_of)
        self.readers = Readers(self.database)
        self.text_writer = TextWriter(self.database, self.readers)
        self.launch: Callable[[Run], None] = lambda _run: None
        """Has a workflow drive a run that was given to this process's queue. The worker sets it."""
        self.hurry: Callable[[], object] = lambda: None
        """Has runs that may go on looked for now, if this process is a long-running worker."""
        self._made: dict[tuple[object, ...], Any] = {}
        self._making = threading.RLock()
        self.closing = ExitStack()
        """What is to end when these services do."""

    def close(self) -> None:
        self.closing.close()
        self.database.close()
        tracing.flush()

    @cached_property
    def toolkit(self) -> Toolkit:
        return Toolkit(self.settings)

    def has_model(self, name: str) -> bool:
        return name in self.settings.llms

    def model(self, name: str) -> tuple["Model", Tariff]:
        def make() -> tuple["Model", Tariff]:
            declaration = declared(name, self.settings.llms)
            from perdure.llm.model import Model  # Pydantic AI takes over a second to import.

            model, given = Model(name, declaration), self.settings.prices.get(name)
            price_list = model.endpoint.price_list
            url = None if price_list else model.endpoint.model.base_url
            return model, tariff(name, model.model_name, given, provider_id=price_list, provider_url=url)

        return self.once(("model", name), make)

    def persona(self, run: Run, stage: str) -> Persona:
        """The version that plays that stage or delegate of the run."""
        pin = run.stage(stage)
        assert pin.persona is not None, f"the stage {stage} has no persona"
        # Not by `once`: this is called inside transactions, and whatever holds that lock may be waiting for one.
        if (key := ("persona", run.team, pin.persona, pin.version)) not in self._made:
            with self.database.read() as connection:
                self._made.setdefault(key, versions.get(connection, run.team, pin.persona, pin.version).persona)
        return bindings.with_functions(self._made[key], run, stage)

    def memory_for(self, run: Run, stage: str) -> "Memory":
        """The memory, with its paid embeddings charged to that stage of the run."""
        return self.memory(payer_of(run, stage))

    def memory(self, payer: Payer) -> "Memory":
        """The memory, with its paid embeddings charged to `payer`."""
        return self.once(("memory",), self._open_memory).metered(
            self.meter(payer, partial(embedding_tariff, self.settings, self.settings.embedders))
        )

    def meter(self, payer: Payer, tariff_of: Callable[[str], Tariff]) -> Meter:
        def meter(model: str, max_tokens: int, send: Callable[[], tuple[T, int]]) -> T:
            prices = self.once(("embedder", model), lambda: tariff_of(model))

            def work() -> tuple[T, Cost]:
                result, tokens = send()
                return result, prices.cost(Usage(input_tokens=tokens))

            worst = prices.cost(Usage(input_tokens=max_tokens))
            return self.ledger.spend(Claim(payer=payer, kind="embedding", name=model, worst=worst), work)

        return meter

    def settings_of(self, kind: type[S]) -> S:
        """The settings, typed as an application's own class."""
        if not isinstance(self.settings, kind):
            raise SettingsError(f"No application has the settings `{kind.__name__}`. Give them as its `settings`.")
        return self.settings

    def once(self, key: tuple[object, ...], make: Callable[[], T]) -> T:
        """What `make` returned the first time that it was given with `key`."""
        if key not in self._made:
            with self._making:
                if key not in self._made:
                    self._made[key] = make()
        made: T = self._made[key]
        return made

    def _open_memory(self) -> "Memory":
        from perdure.memory.config import open_memory

        return open_memory(
            expand(self.settings.memory.get("main"), "memory.main"),
            database=self.database,
            cache_dir=self.settings.home / "cache",
            embedders=expand(self.settings.embedders, "embedders"),
            local_model=self.settings.embedding_model,
        )


def embedding_tariff(settings: Settings, embedders: Mapping[str, Mapping[str, Any]], model: str) -> Tariff:
    name = next(
        (name for name, each in embedders.items() if model in (each.get("model_name"), each.get("model"))), model
    )
    url = expand(embedders.get(name, {}).get("base_url"), f"embedders.{name}")
    is_titan = model.startswith("amazon.")
    given = settings.prices.get(name) or settings.prices.get(model)
    return tariff(name, model, given, provider_id="aws" if is_titan else None, provider_url=None if is_titan else url)


def payer_of(run: Run, stage: str) -> Payer:
    pin = run.stage(stage)
    callers = tuple(name for name in dict.fromkeys(pin.callers) if name != pin.persona) or None
    return Payer(
        team=run.team, run_id=run.id, persona=pin.persona, agent=run.agent, subject=run.subject, callers=callers
    )


def _caps_of(connection: Connection, payer: Payer) -> dict[str, Budget]:
    written = {caller(name): versions.budget_of(connection, payer.team, name) for name in payer.callers or ()}
    if payer.persona:
        written["persona"] = versions.budget_of(connection, payer.team, payer.persona)
    if payer.agent:
        written["agent"] = operator_caps.of_agent(connection, payer.team, payer.agent)
    return written


def _open_database(settings: Settings) -> Database:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        kind = DiskFullError if "space" in str(error.strerror) else SettingsError
        raise kind(
            f"Cannot use {settings.home} as the home: {error.strerror}. Mend that, or set PERDURE_HOME."
        ) from None
    location = settings.database_url.get_secret_value() if settings.database_url else settings.home / STORE_FILE
    return Database(location, connections=settings.database_connections)
