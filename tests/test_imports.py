import graphlib
import subprocess
import sys

import grimp
import pytest

from loopx import catalog

# Each operation is loaded in a process of its own, as the command line would load it.
EACH_OPERATION_ALONE = """
import os, sys
from loopx import catalog, session, text
from loopx.kernel import draft  # most commands need it, so it is imported once

for name in sys.argv[1:]:
    if os.fork() == 0:
        if not catalog.find(name) or (name, "text") not in text.RENDERERS:
            print(name, flush=True)
        os._exit(0)
    os.wait()
"""


def test_no_module_is_part_of_an_import_cycle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph("loopx", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "loopx.writing" in imports["loopx.session"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.slow
def test_finding_an_operation_imports_its_text():
    assert all(catalog.under(word) for word in catalog.NOUNS)
    names = [operation.name for operation in catalog.operations()]
    done = subprocess.run(
        [sys.executable, "-c", EACH_OPERATION_ALONE, *names], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
