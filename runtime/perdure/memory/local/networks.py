"""Finds a model's files, in a folder or on Hugging Face, and runs it."""

import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perdure.core.downloads import Download
from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.keys import digest
from perdure.memory.pool import Floats

SAFETENSORS = "model.safetensors"
_GRAPH_VERSION = 1
_loading = threading.Lock()


class Source(NamedTuple):
    repository: str
    max_tokens: int
    weights: tuple[str, ...] = (SAFETENSORS,)
    """Any one of these will do."""

    @property
    def how_to_supply(self) -> str:
        files = f"tokenizer.json{', config.json' * (SAFETENSORS in self.weights)} and {self.weights[0]}"
        return (
            f"Put {files} from https://huggingface.co/{self.repository} in the subfolder {self.name} of a folder, "
            "and set PERDURE_EMBEDDING_MODEL to that folder."
        )

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def is_in(self, folder: Path, *, at_top: bool = True) -> bool:
        """A folder holds each model in a subfolder of its name, or one embedder at its top."""
        return (at_top or (folder / self.name).is_dir()) and any(map(Path.is_file, _places(self, folder, self.weights)))


class Network:
    """It takes one text at a time: 8-bit scales are set for each input, so a batch would change the results."""

    def __init__(self, source: Source, tokenizer: Path, graph: Path | bytes) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = min(os.cpu_count() or 1, 4)
        # Spinning threads would starve the worker and the Temporal server on a small machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        vocabulary = Tokenizer.from_file(str(tokenizer))
        vocabulary.padding, vocabulary.truncation = None, Truncation(max_length=source.max_tokens)
        self._tokenizer = vocabulary.compile()

    def run(self, given: str | tuple[str, str]) -> Floats:
        """The graph's output for a text or a pair of texts."""
        encoded = self._tokenizer.encode(given)
        ids = np.array([encoded.ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "token_type_ids": np.array([encoded.type_ids], dtype=np.int64),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
            "attention_mask": np.ones_like(ids),
        }
        output: Floats = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return output


def network(source: Source, folder: Path | None) -> Network:
    """Loaded once in each process. With a `folder`, nothing is downloaded."""
    with _loading:
        return _loaded(source, folder)


@cache
def _loaded(source: Source, folder: Path | None) -> Network:
    def find(*names: str) -> Path:
        return _in_folder(source, folder, names) if folder else _from_hub(source, names)

    tokenizer, weights = find("tokenizer.json"), find(*source.weights)
    config = find("config.json") if weights.name == SAFETENSORS else None
    try:
        return Network(source, tokenizer, _converted(config, weights) if config else weights)
    except Exception as error:  # These libraries raise bare exceptions for a damaged file.
        cause = str(error).partition("\n")[0][:200]
        raise SettingsError(f"Cannot load the model at {weights}: {cause}. {source.how_to_supply}") from None


def _converted(config: Path, weights: Path) -> Path | bytes:
    """The graph is kept among Hugging Face's assets, if they can be written."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    state = weights.stat()
    name = digest(_GRAPH_VERSION, str(weights.resolve()), state.st_size, state.st_mtime_ns)
    kept = Path(HF_ASSETS_CACHE, "perdure", f"{name}.onnx")
    if kept.is_file():
        return kept
    from perdure.memory.local.bert_graph import convert

    graph = convert(config, weights)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            (whole := Path(scratch, kept.name)).write_bytes(graph)
            whole.replace(kept)
    return graph


def _places(source: Source, folder: Path, names: Sequence[str]) -> list[Path]:
    within = folder / source.name if (folder / source.name).is_dir() else folder
    return [within / form for name in names for form in (name, Path(name).name)]


def _in_folder(source: Source, folder: Path, names: Sequence[str]) -> Path:
    for path in _places(source, folder, names):
        if path.is_file():
            return path
    raise SettingsError(f"The models' folder, {folder}, has no {names[0]} of {source.name}. {source.how_to_supply}")


def _from_hub(source: Source, names: Sequence[str]) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for name in names:
        if isinstance(cached := try_to_load_from_cache(source.repository, name), str):
            return Path(cached)
    try:
        return Path(hf_hub_download(source.repository, names[0], tqdm_class=_progress(source)))
    except Exception as error:  # The hub's errors, its HTTP client's and the disk's have no common base.
        raise UnavailableError(
            f"The model {source.name} is not on this machine and cannot be downloaded ({type(error).__name__}). "
            f"Connect once to huggingface.co, or supply it. {source.how_to_supply}"
        ) from None


def _progress(source: Source) -> Any:
    """The hub reports progress only to a tqdm class, of which it may make several for one file."""
    from tqdm import tqdm

    download = Download(f"the memory model {source.name} from Hugging Face")

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})
            self.update(0)

        def update(self, n: int = 1) -> None:
            self.n += n
            download.show(self.n, self.total)

    return Bar
