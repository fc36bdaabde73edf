"""The embedders that need no account."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perdure.core.errors import SettingsError
from perdure.memory.embedding import Role
from perdure.memory.local.networks import Network, Source, network
from perdure.memory.pool import Floats

_PROBE = "Revenue rose in the quarter."


class LocalModel(NamedTuple):
    source: Source
    probe: tuple[float, ...]
    """The first components of its vector for one query. Another model in its folder would load and run, and its
    vectors would be silently wrong beside those already stored.
    """
    prefixes: tuple[tuple[Role, str], ...] = ()


E5 = LocalModel(
    Source("intfloat/e5-small-v2", 512),
    (-0.069, 0.040, -0.003, -0.021, -0.008, 0.027, 0.023, -0.002, -0.030, 0.050, 0.029, -0.007),
    prefixes=(("query", "query: "), ("passage", "passage: ")),
)
# The vectors of its 8-bit and 32-bit weights agree closely enough to share an index.
MINILM = LocalModel(
    Source("Xenova/all-MiniLM-L6-v2", 256, ("onnx/model_quantized.onnx", "onnx/model.onnx")),
    (-0.000, 0.009, -0.025, -0.040, -0.008, 0.028, -0.033, 0.053, 0.014, 0.016, 0.033, 0.061),
)
MULTILINGUAL = LocalModel(
    Source("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 256),
    (0.011, 0.016, -0.043, 0.025, -0.029, 0.019, 0.001, 0.012, 0.036, 0.055, 0.062, -0.035),
)
BY_NAME: Mapping[str, LocalModel] = {"local": E5, "minilm": MINILM, "multilingual": MULTILINGUAL}


class Local:
    billed_as: str | None = None
    dimension: int | None = 384
    batch_size = 64

    def __init__(self, model: LocalModel, folder: Path | None = None) -> None:
        self.model = model.source.repository
        self._local = model
        self._folder = folder

    def send(self, texts: Sequence[str], role: Role) -> tuple[list[Floats], int]:
        loaded = _verified(self._local, self._folder)
        return [_embed(self._local, loaded, text, role) for text in texts], 0


def succession(name: str, folder: Path | None) -> list[LocalModel]:
    """The model that an `embedder` setting means, then those whose memories it takes over."""
    model = BY_NAME[name]
    if model is E5 and folder and not E5.source.is_in(folder) and MINILM.source.is_in(folder):
        return [MINILM]
    return {E5: [E5, MINILM], MULTILINGUAL: [MULTILINGUAL, E5, MINILM]}.get(model, [model])


@cache
def _verified(model: LocalModel, folder: Path | None) -> Network:
    loaded = network(model.source, folder)
    if not np.allclose(_embed(model, loaded, _PROBE, "query")[: len(model.probe)], model.probe, atol=0.03):
        source = model.source
        raise SettingsError(f"The model in {folder or 'the cache'} is not {source.repository}. {source.how_to_supply}")
    return loaded


def _embed(model: LocalModel, loaded: Network, text: str, role: Role) -> Floats:
    output = loaded.run(dict(model.prefixes).get(role, "") + text)
    mean = output.mean(axis=0) if output.ndim > 1 else output
    unit: Floats = mean / np.linalg.norm(mean)
    return unit
