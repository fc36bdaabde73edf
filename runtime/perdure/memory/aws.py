"""Calls to AWS on the standard credential chain, and their failures as Perdure's errors."""

import threading
from typing import Any

from perdure.core import extras, metrics
from perdure.core.errors import DeniedError, OutageError, PerdureError, RunError, SettingsError
from perdure.core.metering import unbilled
from perdure.llm.aws import aws_client

_PASSING = ("ExpiredToken", "ExpiredTokenException", "ThrottlingException", "ModelNotReadyException")


class AwsError(Exception):
    """A failed call: `status` is 0 if there was no reply, and `error` is what to tell the user."""

    def __init__(self, status: int, error: PerdureError) -> None:
        super().__init__(status)
        self.status = status
        self.error = error


class AwsService:
    """One service, connected at its first call. `iam_prefix` begins the action that a refusal says to allow."""

    def __init__(self, service: str, region: str | None, iam_prefix: str) -> None:
        extras.require("aws", f"AWS's {service}")
        self._service = service
        self._region = region
        self._iam_prefix = iam_prefix
        self._client: Any = None
        self._lock = threading.Lock()

    def call(self, operation: str, target: str, **parameters: Any) -> dict[str, Any]:
        """Send exactly one request. `target` names what it is about, for messages."""
        from botocore import exceptions, xform_name

        try:
            reply: dict[str, Any] = getattr(self._connected(), xform_name(operation))(**parameters)
            if "body" in reply:
                reply["body"] = reply["body"].read()
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            metrics.THROTTLES.inc(status in (429, 503))
            raise AwsError(status, self._explained(status, error.response["Error"], operation, target)) from None
        except (exceptions.ConnectionError, exceptions.CredentialRetrievalError) as error:
            raise AwsError(0, unbilled(_unreachable(target, error))) from None
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise AwsError(0, _unreachable(target, error)) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            advice = "Set `region`, and give boto3 credentials: a role, AWS_PROFILE or AWS_ACCESS_KEY_ID."
            raise unbilled(SettingsError(f"Cannot call AWS for {target}: {error}. {advice}")) from None
        return reply

    def _explained(self, status: int, fault: dict[str, str], operation: str, target: str) -> PerdureError:
        code = fault.get("Code", "")
        said = f"{operation} on {target} failed with {code or status}: {fault.get('Message', '').rstrip('.')}."
        error: PerdureError
        if status in (408, 429) or status >= 500 or code in _PASSING:
            error = OutageError(f"{said} Try again later.")
        elif status in (401, 403):
            also = " and s3vectors:GetVectors" if operation in ("QueryVectors", "ListVectors") else ""
            error = DeniedError(f"{said} Check the credentials, and allow {self._iam_prefix}:{operation}{also}.")
        elif status == 404 or code.startswith("Kms"):
            error = SettingsError(f"{said} Check its name, region and encryption key.")
        else:
            error = RunError(f"{said} Check the settings and the account's quotas.")
        return unbilled(error) if status < 500 and status != 408 else error

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None:
                self._client = aws_client(
                    self._service, region=self._region, connect_timeout=5, read_timeout=30, connections=32
                )
            return self._client


def _unreachable(target: str, error: Exception) -> OutageError:
    return OutageError(f"Cannot reach {target} ({type(error).__name__}). Check the network, region and endpoint.")
