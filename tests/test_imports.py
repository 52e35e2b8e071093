import graphlib
import subprocess
import sys

import grimp
import pytest

# Each noun is loaded in a process of its own, as a command would load it.
EACH_NOUN_ALONE = """
import os
from loopx import catalog, session, text

for word in catalog.NOUNS:
    if os.fork() == 0:
        operations = catalog.under(word)
        if not operations or any((each.name, "text") not in text.RENDERERS for each in operations):
            print(word, flush=True)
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


def test_a_nouns_module_brings_its_operations_and_their_text():
    done = subprocess.run([sys.executable, "-c", EACH_NOUN_ALONE], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
