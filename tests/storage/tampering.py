"""Change a saved file and keep its checksums right, so that the later checks are reached."""

import json
import re
import zipfile

import numpy as np


def contents(path):
    with np.load(path) as archive:
        header = json.loads(archive["header.json"])
        return header, {name: archive[name] for name in archive.files if name != "header.json"}


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """Call `change(header, arrays)`, and write back what it leaves."""
    header, arrays = contents(path)
    change(header, arrays)
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def with_array(path, folder, name, array):
    """A copy of a file in which one array is another. The rest are copied unread."""
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(folder / "changed.tenfill", "w") as archive:
        for own in given.namelist():
            with archive.open(own, "w") as member:
                if own == f"{name}.npy":
                    np.save(member, array)
                else:
                    member.write(given.read(own))
    return folder / "changed.tenfill"


def first_of_each(names):
    """The arrays, without the blocks that repeat the first."""
    return [name for name in names if not re.search(r"blocks/[1-9]", name)]
