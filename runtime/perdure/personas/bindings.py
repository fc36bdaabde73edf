"""The functions that this process was handed for each run. A run's tools are never taken from another run's."""

from collections.abc import Mapping

from perdure.personas.persona import Persona
from perdure.store.runs import Run
from perdure.tools.references import Reference, is_importable, made_again

# They belong to the process, so that a run which pauses under one client can go on under the next.
_by_run: dict[str, Mapping[str, Persona]] = {}


def bind(run_id: str, personas: Mapping[str, Persona]) -> None:
    """`personas` are by stage, as the program made them."""
    if any(isinstance(tool, Reference) for persona in personas.values() for tool in persona.tools):
        _by_run[run_id] = personas


def release(run_id: str) -> None:
    _by_run.pop(run_id, None)


def fingerprints(personas: Mapping[str, Persona]) -> dict[str, str]:
    """What a run keeps in order to recognise its closures and methods when its program is run again."""
    return {
        f"{stage} {tool}": tool.fingerprint
        for stage, persona in personas.items()
        for tool in persona.tools
        if isinstance(tool, Reference) and tool.fingerprint
    }


def with_functions(stored: Persona, run: Run, stage: str) -> Persona:
    """The run's persona, with those of its functions that this process has."""
    given = _by_run.get(run.id, {}).get(stage)
    if given is None and all(map(is_importable, stored.tools)):
        return stored
    handed = {tool: tool for tool in given.tools} if given else {}
    tools = tuple(
        handed.get(tool) or made_again(tool, run.request.fingerprints.get(f"{stage} {tool}")) or tool
        for tool in stored.tools
    )
    return stored.model_copy(update={"tools": tools})
