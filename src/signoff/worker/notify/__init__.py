"""Telling people and programs about questions: `Worker(..., notifier=Notifier(Channel(url), Webhook(url, ...)))`."""

from signoff.worker.notify.destinations import Channel, Webhook
from signoff.worker.notify.notifier import Notifier

__all__ = ["Channel", "Notifier", "Webhook"]
