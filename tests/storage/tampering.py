"""Change a saved file and keep its checksums right, so that the later checks are reached."""

import json
import zipfile

import numpy as np


def contents(path):
    with np.load(path) as archive:
        header = json.loads(archive["header.json"])
        return header, [archive[str(position)] for position in range(header["arrays"])]


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """Call `change(header, arrays)`, and write back what it leaves."""
    header, arrays = contents(path)
    change(header, arrays)
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(header))
        for position, array in enumerate(arrays):
            with archive.open(f"{position}.npy", "w") as member:
                np.save(member, array)


def array_fields(tree, name=""):
    """The position of one array for each field that holds any, by the field's name."""
    if isinstance(tree, dict) and "array" in tree:
        return {name: tree["array"]}
    if isinstance(tree, dict):
        branches = [(branch, f"{name}.{key}") for key, branch in tree.items()]
    else:
        branches = [(branch, name) for branch in tree] if isinstance(tree, list) else []
    return {field: position for branch in branches for field, position in array_fields(*branch).items()}
