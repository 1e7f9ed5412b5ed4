"""The example notebook, in a real Jupyter kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"


def test_a_kernel_spawns_workers_and_both_blocks_and_awaits(runtime_dir, tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # so no kernel or profile of the user's
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=90, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "".join(output.text for output in outputs).splitlines() == [
        "2 workers",
        "168 primes",
        "largest: [499, 997]",
        "9592 primes",
        "largest: [49999, 99991]",
        "nothing more",
    ]
