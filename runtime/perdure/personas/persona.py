"""A persona: who an agent is, what it may use and what it may spend."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, field_serializer, field_validator, model_validator

from perdure.budget.caps import Budget
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import Name
from perdure.delivery.targets import Delivery
from perdure.memory.record import Retention, Weights
from perdure.tools.references import Reference

FORMAT = 1
MAIN_MODEL = "main"
"""The name of the model that a persona uses unless it names another."""


class ModelSchema(dict[str, Any]):
    """A JSON Schema, which is all that is stored, together with the pydantic model that it was made from."""

    model: type[BaseModel]

    @classmethod
    def of(cls, model: type[BaseModel]) -> "ModelSchema":
        schema = cls(model.model_json_schema())
        schema.model = model
        return schema


class Delegate(str):
    """The name of a persona that another has as a tool, which is all that is stored, together with that persona."""

    persona: "Persona"

    @classmethod
    def to(cls, persona: "Persona") -> "Delegate":
        made = cls(persona.name)
        made.persona = persona
        return made


class MemoryPolicy(Frozen):
    """What a persona recalls before a run, and what it remembers afterwards."""

    recall: int = Field(default=5, ge=0, le=100, description="Memories recalled before a run. 0 recalls none.")
    recall_tokens: int = Field(default=1000, gt=0, description="The most that they may take of the prompt.")
    capture: bool = Field(default=True, description="Remember what was asked and answered.")
    learn: bool = Field(default=True, description="Have the archivist's model draw facts from what it is told.")
    share: bool = Field(default=False, description="Let the whole team recall what a run with no user remembers.")
    thread_runs: int | None = Field(
        default=None,
        ge=0,
        le=100,
        description="Show only this many of a thread's exchanges. Default: all that fit, and a summary of the rest.",
    )
    weights: Weights = Field(default=Weights(), description="How recency, importance and authority count in recall.")
    retention: Retention = Field(
        default=Retention(), description="Days that its prices, events and facts are recalled."
    )
    files: dict[Name, Literal["read-only", "read-write", "shared"]] = Field(
        default={}, max_length=8, description="Stores of memory files, by name. Their tools are added for you."
    )
    consolidate_every_days: int = Field(
        default=1, ge=0, le=366, description="Only on `archivist`: days between the team's consolidations. 0 is never."
    )

    @property
    def file_tools(self) -> tuple[str, ...]:
        writing = ("file_write", "file_edit", "file_delete") if set(self.files.values()) - {"read-only"} else ()
        return ("file_list", "file_read", "file_search", *writing) if self.files else ()


class Autonomy(Frozen):
    """What a persona may do only with a person's approval."""

    approve_tools: tuple[str, ...] = Field(default=(), description="Tools whose every call a person must approve.")
    approve_publishing: bool = Field(default=False, description="A person must approve the answer or the note.")
    approval_timeout_seconds: float = Field(
        default=86_400, gt=0, le=366 * 86_400, description="After this long, silence counts as a rejection."
    )


class Persona(Frozen):
    """Instructions with a model, tools, a memory policy and a budget.

    Each change that is applied becomes a new version, and a run keeps the versions that it began with.
    """

    kind: Literal["persona"] = "persona"
    format: int = Field(default=FORMAT, ge=1, le=FORMAT, description="The version of this format.")
    name: Name = Field(description="Unique in its team.")
    role: str = Field(default="", description="Who it is, in a line.")
    goals: tuple[str, ...] = Field(default=(), description="What it works towards. Never summarised away.")
    instructions: str = Field(min_length=1, max_length=100_000, description="How it works.")
    model: str = Field(default=MAIN_MODEL, description="A name under `llms`.")
    fallback: str | None = Field(default=None, description="The model to use while that one fails.")
    tools: tuple[Any, ...] = Field(
        default=(),
        description="Built-in names, other personas, MCP servers or their tools, NAT functions, or `module:function`.",
    )
    output: Any = Field(default=None, description="A JSON Schema (or a pydantic model) that the answer must fit.")
    memory: MemoryPolicy = Field(default=MemoryPolicy(), description="What it recalls and remembers.")
    output_class: str | None = Field(default=None, description="The model whose validators run. Filled in for you.")
    context_tokens: int | None = Field(
        default=None,
        ge=500,
        description="The size that the prompt is kept within. Default: what the model has room for.",
    )
    summarise_every: int | None = Field(
        default=None, ge=3, description="Shorten older turns this often, even with room to spare. It calls no model."
    )
    budget: Budget = Field(default=Budget(), description="Its caps.")
    autonomy: Autonomy = Field(default=Autonomy(), description="What needs a person's approval.")
    deliver: tuple[Delivery, ...] = Field(
        default=(), max_length=20, description="Where a run with no agent sends its questions and its timers' results."
    )
    import_paths: tuple[str, ...] = Field(default=(), description="Where its tools' modules are. Filled in for you.")

    @model_validator(mode="before")
    @classmethod
    def _functions_to_references(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = {key: value for key, value in values.items() if value is not None}  # As in `tools:` with no list.
        if isinstance(values.get("tools"), list | tuple):
            tools = list(map(_named, values["tools"]))
            folders = [each.folder for each in tools if isinstance(each, Reference) and each.folder]
            paths = dict.fromkeys([*values.get("import_paths", ()), *folders])
            values |= {"tools": tools, "import_paths": list(paths)}
        if isinstance(output := values.get("output"), type) and issubclass(output, BaseModel):
            values |= _output_class(output, values.get("import_paths", ()))
        return values

    @model_validator(mode="after")
    def _with_file_tools(self) -> "Persona":
        if missing := [name for name in self.memory.file_tools if name not in self.tools]:
            object.__setattr__(self, "tools", (*self.tools, *missing))  # It is frozen once it has been validated.
        return self

    @field_validator("tools")
    @classmethod
    def _references(cls, tools: tuple[Any, ...]) -> tuple[str, ...]:
        if not all(isinstance(each, str) for each in tools):
            raise ValueError("each tool is a name, such as `memory_search` or `my_module:my_function`")
        functions: dict[str, object] = {}
        for each in tools:
            if isinstance(each, Reference) and functions.setdefault(each, each.function) != each.function:
                raise ValueError(f"two tools are named `{each.tool.spec.name}`. Rename one")
        return tuple(dict.fromkeys(tools))

    @field_validator("output")
    @classmethod
    def _schema(cls, output: Any) -> dict[str, Any]:
        from perdure.personas.outputs import check_schema

        if isinstance(output, type) and issubclass(output, BaseModel):
            return ModelSchema.of(output)
        return output if isinstance(output, ModelSchema) else check_schema(output)

    @property
    def delegates(self) -> list["Persona"]:
        """Those that were given whole as its tools, or as theirs. Each comes before those that call it."""
        given = (each.persona for each in self.tools if isinstance(each, Delegate))
        return [each for persona in given for each in (*persona.delegates, persona)]

    @property
    def behaviour(self) -> str:
        """A digest of all that can change an answer, which a budget cannot."""
        return digest(
            self.model_dump(mode="json", exclude={"budget", "deliver", "import_paths"}, exclude_defaults=True)
        )

    @field_serializer("tools")
    def _names(self, tools: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(str, tools))

    def definition(self) -> dict[str, Any]:
        """As it is stored and shown: what differs from the defaults."""
        return {"kind": self.kind, "format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}


def _named(tool: object) -> object:
    if isinstance(tool, Persona):
        return Delegate.to(tool)
    return Reference.to_tool(tool) if callable(tool) else tool


def _output_class(model: type[BaseModel], import_paths: Sequence[str]) -> dict[str, Any]:
    """How another process finds the model, if a JSON Schema cannot say all that it checks."""
    from perdure.personas.outputs import has_validators

    if not has_validators(model):
        return {}
    reference = Reference.to(model)
    paths = dict.fromkeys(filter(None, [*import_paths, reference.folder]))
    return {"output_class": str(reference), "import_paths": list(paths)}
