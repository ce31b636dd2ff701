"""What exists only so that libraries which import LangGraph run on signoff. `signoff.install()` switches it on."""
