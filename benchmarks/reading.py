"""How reading scales: the cost of ten times the rows, and the cost beside pandas' and scikit-learn's bare readers.

python benchmarks/reading.py [--rows 20000] [--data FOLDER]
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from svmqp.errors import DataError
from svmqp.reading import read_data


def write_libsvm(frame, path):
    dump_svmlight_file(frame.iloc[:, :-1].to_numpy(), frame["label"] == "yes", str(path), zero_based=False)


def writer(method, **options):
    return lambda frame, path: method(frame, path, index=False, **options)


EUROPEAN = {"sep": ";", "decimal": ","}
FORMS = {  # file name: writer, peer, divisor of the row count
    "commas.csv": (writer(pd.DataFrame.to_csv), pd.read_csv, 1),
    "decimal-commas.csv": (writer(pd.DataFrame.to_csv, **EUROPEAN), partial(pd.read_csv, **EUROPEAN), 1),
    "commas.csv.gz": (writer(pd.DataFrame.to_csv), pd.read_csv, 1),
    "workbook.xlsx": (writer(pd.DataFrame.to_excel), pd.read_excel, 20),
    "libsvm.txt": (write_libsvm, load_svmlight_file, 1),
}


def seconds(read, path):
    """The least processor time of three reads."""
    times = []
    for _ in range(3):
        start = time.process_time()
        read(str(path))
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes(path):
    """The peak of Python's and NumPy's allocations during one read."""
    tracemalloc.start()
    read_data(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling(rows, folder):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(10 * rows, 10)).round(5)).add_prefix("x")
    frame["label"] = generator.choice(["yes", "no"], len(frame))
    print(f"{'form':20}{'rows':>9}{'seconds':>9}{'time ×':>8}{'memory ×':>10}{'memory/file':>13}{'time/peer':>11}")
    for name, (write, peer, divisor) in FORMS.items():
        path, costs = folder / name, []
        for count in (rows // divisor, 10 * rows // divisor):
            write(frame[:count], path)
            costs.append((seconds(read_data, path), peak_bytes(path)))
        (small_time, small_peak), (large_time, large_peak) = costs
        print(
            f"{name:20}{count:9,}{large_time:9.2f}{large_time / small_time:8.1f}{large_peak / small_peak:10.1f}"
            f"{large_peak / path.stat().st_size:13.1f}{large_time / seconds(peer, path):11.1f}"
        )


def agreement(folder):
    """Read each file of a folder, and compare every value with the bare reader's."""
    for path in sorted(path for path in folder.iterdir() if path.suffix != ".md"):
        try:
            data = read_data(path)
        except DataError as error:
            print(f"{path.name:20}refused: {str(error).removeprefix(f'{path}: ')[:90]}")
            continue
        if ".csv" in path.suffixes:
            frame = pd.read_csv(path)
            X, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1]
        else:
            X, y = load_svmlight_file(str(path))
        same = X.shape == data.X.shape and abs(X - data.X).max() == 0 and y.tolist() == data.y.tolist()
        print(f"{path.name:20}{data.X.shape!s:16}{'equal' if same else 'DIFFERENT'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="rows of the smaller file")
    parser.add_argument("--data", type=Path, help="compare the files of this folder instead")
    arguments = parser.parse_args()
    if arguments.data:
        agreement(arguments.data)
    else:
        with TemporaryDirectory() as scratch:
            scaling(arguments.rows, Path(scratch))
