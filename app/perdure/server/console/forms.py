"""What the console's forms have in common: their fields, and where the browser goes afterwards."""

import re
from typing import Annotated

from fastapi import Form, Response
from fastapi.responses import RedirectResponse
from pydantic import AfterValidator

# A browser sends a line's end as CR LF.
Text = Annotated[str, AfterValidator(lambda text: text.replace("\r\n", "\n")), Form()]
# The macro `form` makes one each time that it is rendered, so a form that is sent twice has the same both times.
IdempotencyKey = Annotated[str, Form(alias="idempotency_key", max_length=100)]

# A browser takes `//host` and `/\host` for another site, and drops tabs and line ends before it looks.
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


def see(address: str, back: str = "") -> Response:
    """Send the browser `back` if that is an address on this site, and otherwise to `address`."""
    return RedirectResponse(back if _OWN_ADDRESS.fullmatch(back) else address, status_code=303)
