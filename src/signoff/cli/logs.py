"""The log of a command that keeps running. Errors quote users' text, so it is made safe like any other output."""

import logging
import sys
from datetime import UTC, datetime

from signoff.cli import output


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at, text = datetime.fromtimestamp(record.created, UTC), super().format(record)
        if self._as_json:
            return output.dumps({"at": at, "level": record.levelname, "logger": record.name, "message": text})
        return "\n  ".join(map(output.safe, f"{output.when(at)} {record.levelname} {text}".split("\n")))


def start_logging(as_json: bool = False) -> None:
    """Log a JSON object a line to standard output; else text to standard error, unless the application has a log."""
    handler = logging.StreamHandler(sys.stdout if as_json else sys.stderr)
    handler.setFormatter(_Lines(as_json))
    logging.basicConfig(handlers=[handler], force=as_json)
    if (logger := logging.getLogger("signoff")).level == logging.NOTSET:
        logger.setLevel(logging.INFO)
