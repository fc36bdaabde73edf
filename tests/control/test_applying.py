import pytest

from perdure.control.applying import apply_paths
from perdure.core.errors import InputError
from perdure.engine.pipelines import pin
from perdure.personas import versions
from perdure.personas.persona import Persona

SCOUT = "kind: persona\nname: scout\ninstructions: Look around.\n"


@pytest.fixture
def apply(services, tmp_path):
    def applied(text, **options):
        (tmp_path / "team.yaml").write_text(text)
        return [
            (each.action, each.version)
            for each in apply_paths(services, [tmp_path / "team.yaml"], "default", **options)
        ]

    return applied


def names(services):
    with services.database.read() as connection:
        return versions.names(connection, "default")


def test_only_a_change_makes_a_version_and_a_rollback_makes_another(services, apply):
    assert apply(SCOUT, dry_run=True) == [("created", 1)]
    assert names(services) == []
    assert apply(SCOUT) == [("created", 1)]
    assert apply(f"# a comment\n{SCOUT}tools:\n---\n") == [("unchanged", 1)]
    assert apply(f"{SCOUT}budget: {{usd_per_day: $1.50}}") == [("updated", 2)]
    assert apply(f"{SCOUT}budget: {{usd_per_day: 1.5}}") == [("unchanged", 2)]
    with services.database.write() as connection:
        assert "-  usd_per_day: 1.5" in versions.rollback(connection, "default", "scout", None).diff
        first, second, third = (each.persona for each in versions.history(connection, "default", "scout"))
    assert first == third != second
    assert first.behaviour == second.behaviour


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("tols: []", r":8: `tols` is not a known key. Did you mean `tools`"),
        (
            "tools:\n  - memory_search\n  - memory_serch",
            r":10: There is no tool `memory_serch`. Did you mean `memory_search`",
        ),
        ("tools: [no_such_module:f]", r":8: Cannot load the tool"),
        ("budget:\n  usd_per_day: -1", r":9: `budget.usd_per_day`: a cap cannot be negative"),
        ("budget:\n  usd_per_dya: 1", r":9: .*Did you mean `usd_per_day`"),
        ("autonomy: {approve_tools: [send]}", r":8: `send` is not one of its tools"),
        ("model: large", r":8: No model `large` is declared"),
        ("output: {type: thing}", r":8: `output`: this is not a JSON Schema"),
        ("goals: [unclosed", r":8: this is not valid YAML"),
        ("format: 2", r":8 has format 2"),
    ],
)
def test_a_mistake_is_given_with_its_line_and_nothing_is_applied(services, apply, mistake, said):
    with pytest.raises(InputError, match=rf"team\.yaml{said}"):
        apply(f"{SCOUT}---\nkind: persona\nname: other\ninstructions: Work.\n{mistake}")
    assert names(services) == []


def test_what_show_prints_applies_as_unchanged(perdure):
    perdure.apply(
        {"kind": "persona", "name": "research", "instructions": "Mine.", "budget": {"usd_per_run": "unlimited"}}
    )
    (perdure.folder / "personas").mkdir()
    (perdure.folder / "personas" / "shown.yml").write_text(perdure.run("persona", "show", "research").stdout)
    assert [each["action"] for each in perdure.json("apply", "personas")] == ["unchanged"]
    assert {each["name"]: each["origin"] for each in perdure.json("persona", "list")} == {
        "analysis": "built in",
        "research": "applied.yaml",
        "synthesis": "built in",
    }


def test_a_team_follows_the_default_teams_persona_until_it_has_its_own(services, apply):
    def instructions():
        with services.database.write() as connection:
            (stage,) = pin(connection, "red", ["scout"])
            return versions.get(connection, "red", "scout", stage.version).persona.instructions

    apply(SCOUT)
    assert instructions() == "Look around."
    apply(f"{SCOUT}budget: {{usd_per_day: 7}}")
    with services.database.write() as connection:
        assert versions.budget_of(connection, "red", "scout").usd_per_day == 7
        versions.save(connection, "red", Persona(name="scout", instructions="Our own."), "red.yaml")
    apply(SCOUT)
    assert instructions() == "Our own."
