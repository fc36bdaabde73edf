"""Sends a message to any service that Apprise knows."""

import logging
import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode

from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.settings import expand
from perdure.core.text import one_line, printable
from perdure.core.threads import in_thread
from perdure.delivery.markup import as_text, inert
from perdure.delivery.outbox import Message
from perdure.delivery.targets import Notify

DEADLINE_SECONDS = 30  # Within the outbox's claim, so that no other worker sends the message meanwhile.
SPLIT_CHARACTERS = 12_000


def _keep_only_the_cause(record: logging.LogRecord) -> bool:
    """Apprise tells why it failed only in its log, among URLs and tokens. Its result gets what this leaves."""
    said = record.getMessage()
    status = re.search(r"\berror=([1-5]\d\d)\b", said)
    record.msg, record.args, record.exc_info = f"answered {status[1]}" if status else "cannot be reached", (), None
    return bool(status) or "connection error" in said.lower()


_apprise_log = logging.getLogger("apprise")
_apprise_log.addFilter(_keep_only_the_cause)
_apprise_log.setLevel(logging.WARNING)
_apprise_log.propagate = False
# Apprise sends through these, which log the URL or the tokens in it.
for _name in ("urllib3", "oauthlib", "requests_oauthlib"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


def notify(message: Message, target: Notify) -> None:
    """Tries once. An error names the variable and the service, and never repeats what Apprise said."""
    # A redirected POST becomes a GET, whose success would pass for a delivery. Apprise's own deadline is off because
    # it needs a pool of threads that is joined at exit, where one hung call would keep the worker from stopping.
    asset = AppriseAsset(app_id="Perdure", http_redirects=False, async_mode=False, service_timeout=0)
    apprise = Apprise(asset=asset)
    if not apprise.add(expand(target.notify, "notify")) or len(apprise) != 1:
        raise SettingsError(
            f"{target.notify} does not hold one URL that Apprise can use. "
            "`apprise --details` lists the form of each, and the packages that some need."
        )
    (service,) = apprise
    service.retry, service.optional = 0, False  # The outbox does the retries, and must hear of each failure.
    title, body = _text(message, service)
    kind = NotifyType.WARNING if message.kind == "alert" else NotifyType.INFO
    sending = in_thread(lambda: apprise.notify(body, title, kind, body_format=NotifyFormat.TEXT))
    receiver = f"{service.service_name} at {target.notify}"
    try:
        result = sending.result(DEADLINE_SECONDS)
    except TimeoutError:
        raise UnavailableError(f"{receiver} took over {DEADLINE_SECONDS} seconds. Check that it is up.") from None
    if not result:
        # Read to the end: a half-read log stays locked, and the thread that collects it as garbage would wait for ever.
        logged = [each.message for each in result.logs()]
        causes = filter(re.compile(r"answered \d+|cannot be reached").fullmatch, logged)
        raise UnavailableError(
            f"{receiver} {next(causes, 'did not take the message')}. "
            f'Check the URL: `apprise -vv -b test "{target.notify}"` shows more.'
        )


def _text(message: Message, service: NotifyBase) -> tuple[str, str]:
    """Few services take a key for a message, so the text ends with it."""
    title = inert(one_line(printable(message.title), 200))[: max(service.title_maxlen, 0)]
    key = f"\n\nKey: {message.id}"
    limit = service.body_maxlen - len(title) - len(key) - 2  # Some put the title and a line break before the body.
    if service.overflow_mode == OverflowMode.SPLIT:
        limit = SPLIT_CHARACTERS
    return title, as_text(message.body, limit) + key
