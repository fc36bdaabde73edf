"""Keys of `perdure.yaml`, immutable values, and YAML whose errors give the file and the line."""

from perdure.core.model import Frozen
from perdure.core.settings import FILE_NAME, ApplicationSettings, Settings, expand
from perdure.core.yamlfile import explain_all, read_documents

__all__ = ["FILE_NAME", "ApplicationSettings", "Frozen", "Settings", "expand", "explain_all", "read_documents"]
