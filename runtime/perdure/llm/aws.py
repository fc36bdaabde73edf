"""Builds every boto3 client, for models, embedders and S3 Vectors alike."""

from typing import Any


def aws_client(
    service: str,
    *,
    region: str | None,
    connect_timeout: float,
    read_timeout: float,
    connections: int,
    profile: str | None = None,
    endpoint_url: str | None = None,
) -> Any:
    """A client that sends one request for each call. Raises BotoCoreError or ValueError if it cannot be configured.

    Retries are the caller's, so that each paid attempt is metered and an overlarge batch can shrink.
    """
    # Imported here, since boto3 is slow to load and most processes never call AWS.
    import boto3
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=connect_timeout,
        read_timeout=read_timeout,
        max_pool_connections=connections,
    )
    session = boto3.Session(profile_name=profile, region_name=region)
    return session.client(service, endpoint_url=endpoint_url, config=config)
