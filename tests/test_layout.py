"""The shape of the source that import-linter's layers cannot express."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_cycle_not_even_in_functions_or_for_types():
    graph = grimp.build_graph("signoff", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports) > 100
