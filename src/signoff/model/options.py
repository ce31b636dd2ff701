"""A node's options: retries, caching and time limits."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from signoff.model.modules import loaded
from signoff.model.text import Duration, seconds

_BUGS = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)


def default_retry_on(error: Exception) -> bool:
    """Retry lost connections, HTTP 5xx and unfamiliar errors, but not those that point to a bug."""
    for module, name in (("httpx", "HTTPStatusError"), ("requests", "HTTPError")):
        if isinstance(error, getattr(loaded(module), name, ())):
            return getattr(getattr(error, "response", None), "status_code", 500) >= 500
    return isinstance(error, ConnectionError) or not isinstance(error, _BUGS)


class RetryPolicy(NamedTuple):
    """When and how often a failing node runs again. Intervals are seconds."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = default_retry_on


def retry_policies(given: RetryPolicy | Sequence[RetryPolicy] | None) -> tuple[RetryPolicy, ...]:
    return (given,) if isinstance(given, RetryPolicy) else tuple(given or ())


def retry_delay(policies: Sequence[RetryPolicy], error: Exception, attempt: int) -> float | None:
    """Seconds to wait after failed attempt number `attempt` under the first matching policy; None to give up."""
    policy = next((policy for policy in policies if _matches(policy.retry_on, error)), None)
    if policy is None or attempt >= policy.max_attempts:
        return None
    delay = min(policy.max_interval, policy.initial_interval * policy.backoff_factor ** (attempt - 1))
    return delay + random.random() if policy.jitter else delay


def _matches(retry_on: Any, error: Exception) -> bool:
    if isinstance(retry_on, type):
        return isinstance(error, retry_on)
    return bool(retry_on(error)) if callable(retry_on) else isinstance(error, tuple(retry_on))


@dataclass(frozen=True, kw_only=True)
class CachePolicy:
    """Reuse a result for the same input, for `ttl` seconds. `key_func` says what counts as the same."""

    key_func: Callable[..., str | bytes] | None = None
    ttl: float | None = None


@dataclass(frozen=True, kw_only=True)
class TimeoutPolicy:
    """Limits on one attempt of an async node: on its whole time, and on its time without a sign of progress."""

    run_timeout: Duration | None = None
    idle_timeout: Duration | None = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    def __post_init__(self) -> None:
        if self.refresh_on not in ("auto", "heartbeat"):
            raise ValueError(f"refresh_on takes 'auto' or 'heartbeat', not {self.refresh_on!r}.")
        if not self.limits():
            raise ValueError("TimeoutPolicy needs run_timeout or idle_timeout.")

    def limits(self) -> dict[str, float]:
        """Seconds allowed, by kind of limit."""
        given = {"run": self.run_timeout, "idle": self.idle_timeout}
        return {kind: seconds(limit, f"{kind}_timeout") for kind, limit in given.items() if limit is not None}


def timeout_policy(given: Duration | TimeoutPolicy | None) -> TimeoutPolicy | None:
    return given if given is None or isinstance(given, TimeoutPolicy) else TimeoutPolicy(run_timeout=given)


@dataclass(frozen=True, kw_only=True)
class TracePolicy:
    """What callbacks and LangSmith are told of a node's own input and output. What it calls is traced as ever."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(_value: Any) -> dict[str, Any]:
    """For a `TracePolicy`: record that the node ran, and not with what."""
    return {}
