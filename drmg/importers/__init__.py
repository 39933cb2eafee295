"""Games from other people's environments and tables."""

from drmg.importers.openspiel import from_openspiel
from drmg.importers.table import read_table
from drmg.importers.toy_text import from_toy_text

__all__ = ["from_openspiel", "from_toy_text", "read_table"]
