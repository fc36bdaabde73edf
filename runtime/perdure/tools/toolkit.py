"""Resolves the `functions` of the settings through the NeMo Agent Toolkit."""

import threading
import warnings
from collections.abc import Coroutine
from typing import Any, TypeVar

from pydantic import ValidationError

from perdure.core.errors import SettingsError
from perdure.core.settings import Settings, expand
from perdure.core.text import suggest
from perdure.core.threads import on_loop
from perdure.core.yamlfile import explain_all

T = TypeVar("T")


class Toolkit:
    """NAT takes seconds to import, so it is imported at first need, and each component is built once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()
        self._functions: dict[str, Any] = {}
        self._builders: dict[str, Any] = {}  # A function lives only as long as its builder.

    def function(self, name: str) -> Any:
        """A NAT `Function`."""
        with self._lock:
            if name not in self._functions:
                self._functions[name] = self._build_function(name)
            return self._functions[name]

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop that NAT's components live on."""
        return on_loop("nat", coroutine).result()

    def _build_function(self, name: str) -> Any:
        with warnings.catch_warnings(record=True):  # Its dependencies warn of deprecations as they load.
            from nat.builder.workflow_builder import WorkflowBuilder
            from nat.cli.type_registry import GlobalTypeRegistry
            from nat.data_models.component_ref import ComponentRef
            from nat.runtime.loader import PluginTypes, discover_and_register_plugins

        discover_and_register_plugins(PluginTypes.CONFIG_OBJECT)
        registered = GlobalTypeRegistry.get().get_registered_functions()
        config = _config(f"functions.{name}", self._settings.functions[name], registered)
        for key, value in config:
            if any(isinstance(each, ComponentRef) for each in (value if isinstance(value, list) else [value])):
                raise SettingsError(
                    f"`functions.{name}` cannot be a tool: its `{key}` names another NAT component, and what that "
                    "spends could not be metered. Make a persona of it, and put that in the pipeline."
                )
        # A builder of its own, in which it can find no model however it asks.
        builder = self._builders[name] = self.wait(WorkflowBuilder().__aenter__())
        try:
            return self.wait(builder.add_function(name, config))
        except ValueError as error:
            raise SettingsError(
                f"NAT cannot build `functions.{name}`: {error}. A function is given no other components, "
                "since its calls to a model would escape the budget."
            ) from None


def _config(where: str, declared: dict[str, Any], registered: list[Any]) -> Any:
    types = {name: info.config_type for info in registered for name in (info.local_name, info.full_type)}
    values = expand(declared, where)
    kind = str(values.pop("_type", ""))
    if kind not in types:
        known = (name for name in types if "/" not in name)
        raise SettingsError(f"`{where}._type` is {kind or 'missing'}, which NAT does not know. {suggest(kind, known)}")
    try:
        return types[kind].model_validate(values)
    except ValidationError as error:
        raise SettingsError(f"In `{where}`, {explain_all(error, types[kind])}") from None
