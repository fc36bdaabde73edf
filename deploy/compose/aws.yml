# Memory on S3 Vectors and the model on Bedrock, each process in its own role. See docs/operations/deployment.md.
#   docker compose -f docker-compose.yml -f deploy/compose/aws.yml up --detach
x-aws: &aws
  # Compose cannot write a config into a read-only container.
  read_only: false
  configs: [{source: aws, target: /etc/aws/config}]

x-environment: &environment
  AWS_CONFIG_FILE: /etc/aws/config
  AWS_DEFAULT_REGION: ${AWS_REGION:?Name the region of the stack}
  PERDURE_MEMORY: >-
    {"main": {"_type": "s3vectors_memory", "bucket": "${MEMORY_BUCKET:?Give the stack's Bucket output}",
    "index": "memory", "embedder": "${MEMORY_EMBEDDER:-local}"}}
  PERDURE_LLMS: >-
    {"main": {"_type": "aws_bedrock", "model_name": "${BEDROCK_MODEL:-us.amazon.nova-pro-v1:0}",
    "region_name": "${AWS_REGION}"}}

services:
  api:
    <<: *aws
    environment: {<<: *environment, AWS_PROFILE: "${API_ROLE:-reader}"}
  worker:
    <<: *aws
    environment: {<<: *environment, AWS_PROFILE: writer}
  maintenance:
    <<: *aws
    environment: {<<: *environment, AWS_PROFILE: maintenance}

configs:
  aws:
    # The keys are here and not in the environment, where boto3 would prefer them to the profile's role.
    content: |
      [profile source]
      aws_access_key_id = ${AWS_ACCESS_KEY_ID:?Give a key of the stack's TrustedPrincipal}
      aws_secret_access_key = ${AWS_SECRET_ACCESS_KEY:?Give a key of the stack's TrustedPrincipal}
      aws_session_token = ${AWS_SESSION_TOKEN:-}
      [profile reader]
      source_profile = source
      role_arn = ${ROLE_PREFIX:?Give the stack's RolePrefix output}-reader
      [profile writer]
      source_profile = source
      role_arn = ${ROLE_PREFIX}-writer
      [profile maintenance]
      source_profile = source
      role_arn = ${ROLE_PREFIX}-maintenance
