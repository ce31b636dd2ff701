"""Graphs that are built on LangGraph to fill a database, and on signoff for the commands."""

from tests.takeover.kit import chain, names_of

paid = []


def payments(lib, saver):
    def pay(state):
        if state["out"] < 100 or lib.interrupt({"pay": state["out"]}):
            paid.append(state["out"])
        return {"log": ["closed"]}

    return chain(lib, pay).compile(saver, name="payments")


def notes(lib, saver):
    def note(state):
        return {"log": ["noted"]}

    return chain(lib, note).compile(saver, name="notes")


payments_here, notes_here = payments(names_of("signoff"), None), notes(names_of("signoff"), None)
twin = payments_here.copy({"name": "twin"})
