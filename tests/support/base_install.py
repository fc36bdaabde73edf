"""Makes processes behave as if Perdure had been installed with no extra."""

from importlib.metadata import PackageNotFoundError, packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from perdure.core.extras import MODULES


def base_install(folder, *also):
    """Variables under which only what `perdure` and the distributions in `also` require can be imported."""
    allowed = {name for name, _ in _required(map(Requirement, ("perdure", *also)), set())}
    hidden = [
        module
        for module, owners in packages_distributions().items()
        if module.isidentifier() and not allowed.intersection(map(canonicalize_name, owners))
    ]
    # Some extras share a namespace with what is required.
    hidden += [module for modules in MODULES.values() for module in modules]
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({hidden!r}))\n")
    return {"PYTHONPATH": str(folder)}


def _required(requirements, found):
    for requirement in requirements:
        for extra in ("", *requirement.extras):
            if (key := (canonicalize_name(requirement.name), extra)) in found:
                continue
            found.add(key)
            try:
                needs = map(Requirement, requires(requirement.name) or ())
            except PackageNotFoundError:
                continue
            _required([each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})], found)
    return found
