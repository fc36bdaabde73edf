"""What a source gives. A source is a function of a ticker and an as-of date."""

from collections.abc import Callable, Iterable
from datetime import date

from pydantic import Field

from perdure.core.model import Frozen


class Close(Frozen):
    """A day's closing price in dollars, as traded or adjusted for splits."""

    day: date
    price: float = Field(gt=0, allow_inf_nan=False)


class Article(Frozen):
    """A headline. It is shown as unverified, and never to a model."""

    title: str
    published: date
    url: str = ""


Source = Callable[[str, date], Iterable[Close | Article]]
"""A function that gives a company's prices or news, as of a date."""
