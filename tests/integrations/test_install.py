"""`signoff.install()`."""

from importlib.metadata import version
from pathlib import Path

from signoff.integrations.names import OLDEST_LANGCHAIN, TESTED
from tests.cli.conftest import ROOT


def test_every_served_name_is_ours_and_no_file_of_langgraph_is_loaded(python):
    python("""
        import sys
        from importlib import import_module
        from pathlib import Path
        import signoff
        from signoff.integrations.names import ADDED, ALIASES

        signoff.install()
        finders = list(sys.meta_path)
        import langgraph.graph
        signoff.install()
        assert sys.meta_path == finders and not {"pydantic", "langchain_core"} & sys.modules.keys()

        for path, ours in ALIASES.items():
            assert import_module(f"langgraph.{path}") is import_module(f"signoff.{ours}"), path
            assert sys.modules[f"signoff.{ours}"].__spec__.name == f"signoff.{ours}"
        for path, names in ADDED.items():
            for name in names:
                getattr(import_module(f"langgraph.{path}"), name)
        from langgraph.pregel import remote
        import deepagents, langchain.agents, langchain_mcp_adapters.client, langgraph_supervisor, langgraph_swarm
        import langgraph_sdk, langmem

        assert Path(langgraph_sdk.__file__).parent.name == "langgraph_sdk" and langgraph_sdk.get_client
        real = str(Path(langgraph_sdk.__file__).parents[1] / "langgraph") + "/"
        files = [vars(module).get("__file__") or "" for module in list(sys.modules.values())]
        assert [file for file in files if file.startswith(real)] == []
    """)


def test_importing_signoff_hooks_nothing_and_a_late_install_says_what_to_do(python):
    printed = python("""
        import signoff, signoff.types, langgraph.types

        assert langgraph.types.Command is not signoff.types.Command
        try:
            signoff.install()
        except RuntimeError as error:
            print(error)
    """)
    assert "already imported" in printed and "top of the program" in printed


def test_what_we_lack_is_named_with_the_tested_versions_and_what_we_cannot_honour_fails_when_used(python):
    module, name, in_package, remote = python("""
        import signoff
        signoff.install()
        import langgraph.types
        from langgraph.pregel.remote import RemoteGraph

        assert not hasattr(langgraph.types, "Novel")
        imports = ["import langgraph.novel", "from langgraph.types import Novel"]
        for line in [*imports, "from langgraph.stream import Novel", "RemoteGraph('agent')"]:
            try:
                exec(line)
            except (ImportError, NotImplementedError) as error:
                print(error)
    """).splitlines()
    assert "langgraph.novel" in module and "langgraph.types.Novel" in name and "stream.Novel" in in_package
    assert all(
        f"langchain {OLDEST_LANGCHAIN} to {TESTED['langchain']}" in error for error in (module, name, in_package)
    )
    assert "RemoteGraph" in remote


def test_the_stated_versions_are_those_that_the_tests_run_on():
    assert {library: version(library) for library in TESTED} == TESTED
    page = (ROOT / "docs/agents.md").read_text("utf-8")
    stated = TESTED | {"langchain": f"{OLDEST_LANGCHAIN} to {TESTED['langchain']}"}
    assert [library for library, release in stated.items() if f"| `{library}` | {release} |" not in page] == []
    assert f"langchain=={OLDEST_LANGCHAIN}" in (ROOT / ".ci/langchain-oldest.txt").read_text().split()


def test_the_command_line_installs_unless_it_is_told_not_to(process):
    Path("app.py").write_text(
        "from langgraph.graph import START, StateGraph\n"
        "graph = StateGraph(dict).add_node('greet', lambda state: state).add_edge(START, 'greet').compile()\n"
    )
    assert "greet" in process("draw", "app.py:graph").ok()
    assert "is a langgraph.graph.state.CompiledStateGraph" in process("draw", "app.py:graph", "--no-install").refusal()
