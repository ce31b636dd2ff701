"""`signoff mcp`: a gateway that serves the tools of MCP servers, and asks a person before each call."""

from signoff.errors import missing_extra

try:
    import mcp  # noqa: F401
except ImportError as error:
    raise missing_extra("mcp", error) from error
