"""The example notebook, in a real Jupyter kernel."""

from pathlib import Path

import nbformat
from launching import is_alive, wait_until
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


def test_a_pool_runs_a_kernel_s_functions_and_children_end_with_the_kernel(
    runtime_dir, tmp_path, monkeypatch
):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    cells = [
        "import sys\nfrom mpiaio import MPI\nfrom mpiaio.futures import Pool\npool = Pool(1)",
        "scale = 2\ndef scaled(x): return scale * x\nprint(await pool.submit(scaled, 4))",
        "scale = 3\nprint(pool.submit(scaled, 4).result())",
        "idle = 'from mpiaio import MPI; import time; time.sleep(600)'\n"
        "info = MPI.Info.Create({'grace': '0.5'})\n"
        "child = MPI.COMM_SELF.Spawn(sys.executable, ['-c', idle], 1, info)\n"
        "print(*pool.pids, *child.job.pids)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=90, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output.text for cell in notebook.cells for output in cell.outputs]
    first, second, *pids = "".join(outputs).split()
    assert (first, second, len(pids)) == ("8", "12", 2)
    wait_until(lambda: not any(map(is_alive, pids)), 20)
