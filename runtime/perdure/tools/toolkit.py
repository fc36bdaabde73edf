"""Resolves the `functions` of the settings through the NeMo Agent Toolkit."""

import threading
import warnings
from collections.abc import Coroutine
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from perdure.core.errors import SettingsError
from perdure.core.settings import Settings, expand
from perdure.core.text import suggest
from perdure.core.threads import on_loop
from perdure.core.yamlfile import explain_all

T = TypeVar("T")


class _Parts(NamedTuple):
    """What a function is built from."""

    functions: dict[str, Any]
    """NAT's configurations by name, each after those that it uses."""
    models: set[str]


class Toolkit:
    """NAT takes seconds to import, so it is imported at first need, and each component is built once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()
        self._functions: dict[str, Any] = {}
        self._builders: dict[str, Any] = {}  # A function lives only as long as its builder.

    def uses_model(self, name: str) -> bool:
        """Whether it names a model, or a function that does, as an agent would."""
        return bool(self._parts(name).models)

    def function(self, name: str, url: str) -> Any:
        """A NAT `Function`. Its models, if it has any, are at `url` with no key, so it can only describe itself."""
        with self._lock:
            if name not in self._functions:
                parts = self._parts(name)
                from nat.builder.workflow_builder import WorkflowBuilder

                builder = self._builders[name] = self.wait(WorkflowBuilder().__aenter__())
                self._functions[name] = self.wait(_build(builder, parts, url, "none"))
            return self._functions[name]

    def call_through(self, name: str, arguments: dict[str, Any], url: str, key: str) -> Any:
        """Call the function, with each of its models at that chat-completions endpoint."""
        parts = self._parts(name)
        from nat.builder.workflow_builder import WorkflowBuilder

        async def call() -> Any:
            async with WorkflowBuilder() as builder:
                function = await _build(builder, parts, url, key)
                return await function.ainvoke(function.input_schema.model_validate(arguments))

        return self.wait(call())

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop that NAT's components live on."""
        return on_loop("nat", coroutine).result()

    def _parts(self, name: str, path: tuple[str, ...] = ()) -> _Parts:
        with self._lock, warnings.catch_warnings(record=True):  # Its dependencies warn of deprecations as they load.
            from nat.builder import workflow_builder  # noqa: F401
            from nat.cli.type_registry import GlobalTypeRegistry
            from nat.data_models.component_ref import ComponentRef, FunctionRef, LLMRef
            from nat.runtime.loader import PluginTypes, discover_and_register_plugins

            discover_and_register_plugins(PluginTypes.CONFIG_OBJECT)
        registered, settings = GlobalTypeRegistry.get().get_registered_functions(), self._settings
        config, parts = _config(f"functions.{name}", settings.functions[name], registered), _Parts({}, set())
        named = [(key, each) for key, value in config for each in (value if isinstance(value, list) else [value])]
        for key, other in ((key, each) for key, each in named if isinstance(each, ComponentRef)):
            where, is_model = f"functions.{name}.{key}", isinstance(other, LLMRef)
            known = settings.llms if is_model else settings.functions
            if not isinstance(other, LLMRef | FunctionRef) and other not in known:
                raise SettingsError(
                    f"`functions.{name}` cannot be a tool: its `{key}` names a NAT component that is neither a model "
                    "nor a function, and what that spends could not be metered. Leave it out."
                )
            if other not in known:
                section = "llms" if is_model else "functions"
                raise SettingsError(
                    f"`{where}` names `{other}`, which is not under `{section}`. {suggest(other, known)}"
                )
            if not is_model and other in (*path, name):
                raise SettingsError(f"`{where}` leads back to `{other}`. Break the circle.")
            inner = _Parts({}, {str(other)}) if is_model else self._parts(str(other), (*path, name))
            parts = _Parts(parts.functions | inner.functions, parts.models | inner.models)
        return _Parts(parts.functions | {name: config}, parts.models)


async def _build(builder: Any, parts: _Parts, url: str, key: str) -> Any:
    """The builder is the function's own, so it can find no other model however it asks."""
    from nat.llm.openai_llm import OpenAIModelConfig

    try:
        for model in parts.models:
            endpoint = {"model_name": model, "base_url": url, "api_key": key, "max_retries": 0, "do_auto_retry": False}
            await builder.add_llm(model, OpenAIModelConfig(**endpoint))
        built = [await builder.add_function(name, config) for name, config in parts.functions.items()]
    except ValueError as error:
        raise SettingsError(
            f"NAT cannot build `functions.{list(parts.functions)[-1]}`: {error}. A function is given only the models "
            "and functions that its keys name, since other calls would escape the budget."
        ) from None
    return built[-1]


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
