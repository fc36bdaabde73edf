# The settings of every Perdure container. After a change: docker compose restart api worker maintenance
log_level: info
memory:
  main: {_type: pgvector_memory}

# With no model, notes are computed and say so. Put MY_KEY=... in keys.env, beside this file.
# llms:
#   main: {_type: openai, model_name: gpt-5.4-mini, api_key: "${MY_KEY}"}
# prices:
#   main: {input_per_mtok: 3.00, output_per_mtok: 15.00}
