site_name: Remit
site_description: The runtime that AI agents act through
site_dir: build/site
strict: true
exclude_docs: /tooling/
hooks: [docs/tooling/hooks.py]
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: black}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: black}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

# The pages lie flat in docs/. Each one must be listed here.
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Write an app:
          - tools.md
          - policy.md
          - approvals.md
          - passkeys.md
          - past.md
          - proofs.md
          - time.md
          - delegation.md
          - connectors.md
          - confirmations.md
          - domain.md
          - testing.md
          - shop.md
          - payables.md
      - Run agents:
          - tasks.md
          - sagas.md
          - hand-offs.md
          - workspaces.md
          - pydantic-ai.md
          - langgraph.md
          - openai-agents.md
          - client.md
          - typescript.md
          - mcp.md
          - loop.md
          - returns.md
      - Supervise:
          - console.md
          - provenance.md
      - Follow the log:
          - subscribers.md
          - views.md
          - find.md
      - Learn from history:
          - history.md
          - precedents.md
          - forecasts.md
          - drift.md
          - rollout.md
          - evals.md
      - Audit:
          - evidence.md
          - closing.md
          - erasure.md
          - personal-fields.md
      - Operate:
          - kubernetes.md
          - runbook.md
          - releases.md
          - security.md
          - keys.md
          - managed.md
          - scaling.md
          - local-servers.md
          - upgrading.md
          - repair.md
  - Concepts:
      - lifecycle.md
      - exactly-once.md
      - fast-path.md
      - chaos.md
      - blob-store.md
      - archive.md
      - retention.md
      - threat-model.md
      - performance.md
      - architecture.md
      - adding-a-command.md
  - Reference:
      - glossary.md
      - api.md
      - cli.md
      - http.md
      - settings.md
      - limits.md
      - capacity.md
      - protocol.md
      - events.md
      - wire-protocol.md
