"""The application's settings, and the source of filings that they choose."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from perdure.plugin.settings import ApplicationSettings

if TYPE_CHECKING:
    from perdure.equity.edgar.source import Edgar
    from perdure.plugin.runs import Run, Services

EDGAR_HELP = "A folder or URL to read filings from."


class EquitySettings(ApplicationSettings):
    paths = ("edgar",)

    edgar: str | None = Field(default=None, description=f"{EDGAR_HELP} Default: live EDGAR.")
    edgar_contact: str | None = Field(default=None, description="Your name and e-mail address, which the SEC asks for.")
    sources: list[str] = Field(default=[], description="Functions that give prices or news, as `module:function`.")

    def run_options(self) -> dict[str, Any]:
        return {"edgar": located(self.edgar)}


def located(source: str | None) -> str | None:
    """In a form that means the same from any folder. None is live EDGAR."""
    return str(Path(source).expanduser().resolve()) if source and "://" not in source else source or None


def edgar_at(services: "Services", given: str | None) -> "Edgar":
    """The filings at `given`, or else where the settings say."""
    return _open(services, located(given or services.settings_of(EquitySettings).edgar))


def edgar_of(services: "Services", run: "Run") -> "Edgar":
    """The filings that the run began with."""
    options = run.request.options
    return _open(services, options["edgar"]) if "edgar" in options else edgar_at(services, None)


def edgar(services: "Services") -> tuple[str, str]:
    """For `perdure doctor`."""
    settings = services.settings_of(EquitySettings)
    if not (settings.edgar or settings.edgar_contact):
        return (
            "warning",
            "Coverage, if you use it, needs a contact address. Run `perdure init --contact you@example.com`.",
        )
    edgar_at(services, None)
    return "ok", f"Filings come from {located(settings.edgar) or 'live EDGAR'} (no request was made)"


def _open(services: "Services", location: str | None) -> "Edgar":
    from perdure.equity.edgar.source import open_edgar

    cache, contact = services.settings.home / "cache" / "edgar", services.settings_of(EquitySettings).edgar_contact
    return services.once(
        ("edgar", location), lambda: open_edgar(location, contact=contact, cache_dir=cache, database=services.database)
    )
