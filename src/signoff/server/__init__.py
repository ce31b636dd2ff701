"""The HTTP API, the web inbox and the LangGraph SDK's routes, as one FastAPI application."""

from signoff.errors import missing_extra

try:
    from signoff.server.app import create_app
    from signoff.server.principals import Principal, Proxy
except ModuleNotFoundError as error:
    raise missing_extra("server", error) from error

__all__ = ["Principal", "Proxy", "create_app"]
