"""Run notebooks and save them with small outputs: ``python notebooks/refresh.py [NOTEBOOK ...]``."""

import base64
import io
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient
from PIL import Image
from scipy.spatial import KDTree

COURSE = Path(__file__).parent
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def with_palette(png: str) -> str:
    """Store a picture in its 256 commonest colours. That takes far less room, and keeps the pale tints exact."""
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"))
    _, first, which, counts = np.unique_all(pixels @ [65536, 256, 1])
    colours = pixels.reshape(-1, 3)[first]
    palette = colours[np.argsort(-counts)[:256]]
    image = Image.fromarray(KDTree(palette).query(colours)[1][which].astype(np.uint8))
    image.putpalette(palette.tobytes())
    file = io.BytesIO()
    image.save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def refresh(path: Path) -> None:
    """Run one notebook in place. A cell tagged "live" holds a widget, which cannot be saved, so it keeps no output."""
    notebook = nbformat.read(path, as_version=4)
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": COURSE}}, **options).execute()
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        if "live" in cell.metadata.get("tags", []):
            cell.outputs = []
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or sorted(COURSE.glob("*.ipynb")):
        start = time.perf_counter()
        refresh(path)
        print(f"{path.name}: {time.perf_counter() - start:.1f} s, {path.stat().st_size // 1000} kB")
