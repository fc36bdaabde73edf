"""All that equity coverage adds to Perdure. Each part is imported when it is first needed."""

from perdure.plugin import Application

application = Application(
    name="equity",
    pipelines="perdure.equity.pipelines:PIPELINES",
    tools="perdure.equity.tools:EquityTools",
    event_sources="perdure.equity.triggers:EDGAR",
    agent_keys="perdure.equity.triggers:EquityAgentKeys",
    commands="perdure.equity.commands.app:app",
    pages="perdure.equity.pages:PAGES",
    tables="perdure.equity.tables:TABLES",
    settings="perdure.equity.settings:EquitySettings",
    checks="perdure.equity.settings:edgar",
    demo="perdure.equity.demo:show_coverage",
    trusted_links=["https://www.sec.gov/"],
)
