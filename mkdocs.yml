site_name: Perdure
site_description: A Python runtime for agents that run for months
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false  # So that the site loads nothing from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - install.md
  - tutorial.md
  - How-to guides:
      - how-to/models.md
      - how-to/personas.md
      - how-to/tools.md
      - how-to/mcp.md
      - how-to/budgets.md
      - how-to/schedules.md
      - how-to/delivery.md
      - how-to/alerts.md
      - how-to/conversations.md
      - how-to/stages.md
      - how-to/testing.md
      - how-to/memory.md
      - how-to/memory-files.md
      - how-to/memory-backends.md
      - how-to/erasure.md
      - how-to/console.md
      - how-to/http.md
      - how-to/client.md
      - how-to/hosted-agents.md
      - how-to/nat.md
      - how-to/applications.md
  - Concepts:
      - concepts/runs.md
      - concepts/guarantees.md
      - concepts/spending.md
      - concepts/model-calls.md
      - concepts/memory.md
      - concepts/learning.md
      - concepts/untrusted-text.md
  - Equity coverage:
      - coverage/index.md
      - coverage/desk.md
      - coverage/agents.md
      - coverage/commentary.md
      - coverage/figures.md
      - coverage/earnings.md
      - coverage/reports.md
      - coverage/cost.md
  - Operations:
      - operations/storage.md
      - operations/workers.md
      - operations/deployment.md
      - operations/runbook.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/definitions.md
      - reference/python.md
      - reference/plugin.md
      - reference/http.md
      - reference/limits.md
      - measurements.md
      - evaluation.md
