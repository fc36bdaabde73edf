# An agent that remembers each user from one process to the next, in Amazon S3 Vectors. It needs the `nat-agents`
# extra, AWS credentials and an OpenAI-compatible model; it needs no Temporal and no database.
#   nat run --config_file examples/nat/auto_memory_s3vectors.yml --input "I am allergic to walnuts."
#   nat run --config_file examples/nat/auto_memory_s3vectors.yml --input "What should I not eat?"
llms:
  main:
    _type: openai
    model_name: ${MODEL_NAME:-gpt-5.4-mini}
    base_url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
    # Together these make one attempt one request; the defaults send fifteen for a call that keeps failing.
    num_retries: 1
    max_retries: 0

embedders:
  titan: {_type: bedrock_titan, dimensions: 512}

memory:
  main:
    _type: s3vectors_memory
    bucket: ${VECTOR_BUCKET:-agent-memory}
    index: assistant
    region: ${AWS_REGION:-us-east-1}
    embedder: titan  # or `local`, which calls no service
    create_if_missing: true

functions:
  clock: {_type: current_datetime}
  assistant: {_type: react_agent, llm_name: main, tool_names: [clock]}

workflow:
  _type: auto_memory_agent
  description: An assistant that remembers.
  inner_agent_name: assistant
  llm_name: main
  memory_name: main
  search_params: {top_k: 5}
