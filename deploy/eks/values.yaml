# The chart's values for docs/operations/deployment.md, which gives those that depend on your account with --set.
aws: {region: us-east-1}
settings:
  memory:
    main: {_type: s3vectors_memory, index: memory, embedder: local}
  llms:
    main: {_type: aws_bedrock, model_name: "us.amazon.nova-pro-v1:0", region_name: us-east-1}
