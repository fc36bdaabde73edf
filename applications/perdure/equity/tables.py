"""The tables of what an analyst brings. `subject` is a ten-digit CIK, which outlives tickers."""

from sqlalchemy import JSON, Column, String, Table

from perdure.plugin.store import holds, metadata

watchlist = Table(
    "watchlist",
    metadata,
    Column("team", String, primary_key=True),
    Column("subject", String, primary_key=True),
    Column("ticker", String, nullable=False),
    Column("name", String, nullable=False),
    info=holds(),
)

views = Table(
    "views",
    metadata,
    Column("team", String, primary_key=True),
    Column("subject", String, primary_key=True),
    Column("view", JSON, nullable=False),
    info=holds(),
)

TABLES = [watchlist, views]
