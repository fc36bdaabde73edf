# perdure apply agent.yaml, then perdure up
kind: agent
name: terms
pipeline: pages
subjects: [https://example.com/terms]
triggers:
  - {cron: "0 7 * * *"}
deliver:
  - {folder: changes}
