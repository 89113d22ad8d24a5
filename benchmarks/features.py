"""Features of labels: MovieLens 100k beside myFM, new sites by their coordinates, and what features cost."""

import argparse
import resource
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import tenfill
from benchmarks.common import table
from tenfill.arrays import Floats

Tables = dict[str, pl.DataFrame]


def scored(train: pl.DataFrame, test: pl.DataFrame, features: Any, **settings: Any) -> list[object]:
    """The error, the share that 90% intervals cover, and the fit's CPU seconds. The value is `y`."""
    start = time.process_time()
    model = tenfill.Completer(features=features, n_jobs=1, **settings).fit(train.drop("y"), train["y"])
    seconds = time.process_time() - start
    return [*judged(test["y"].to_numpy(), *model.predict_with_interval(test)), f"{seconds:.1f}"]


def judged(truth: Floats, mean: Floats, lower: Floats, upper: Floats) -> list[object]:
    """The RMSE and the coverage."""
    return [
        float(np.sqrt(np.mean((mean - truth) ** 2))),
        f"{np.mean((lower <= truth) & (truth <= upper)):.1%}",
    ]


def with_noise(features: pl.DataFrame) -> pl.DataFrame:
    """A table with a thousand more columns, of random numbers."""
    return features.hstack(pl.DataFrame(np.random.default_rng(0).standard_normal((len(features), 1000))))


def myfm_error(train: pl.DataFrame, test: pl.DataFrame, features: Tables) -> list[object]:
    """The error and CPU seconds of myFM at rank 16, with the same features and who rated what."""
    from myfm import MyFMRegressor, RelationBlock

    rated = sparse.csr_array((np.ones(len(train)), (train["user"], train["film"])), (944, 1683))
    both, blocks, groups = pl.concat([train, test]), [], []
    for mode in train.drop("y").columns:
        codes = both[mode].to_numpy() if mode != "day" else both[mode].rank("dense").to_numpy()
        parts = [sparse.eye_array(int(codes.max()) + 1)]
        if mode != "day" and test[mode].is_in(train[mode].implode()).any():  # New labels have rated nothing.
            own = rated if mode == "user" else rated.T
            parts.append(own / np.sqrt(np.maximum(own.sum(axis=1), 1))[:, None])
        if mode in features:
            bins = features[mode].drop(mode).with_columns(pl.col("^(age|year)$") // 5)
            parts.append(np.pad(bins.to_dummies(drop_first=True).to_numpy(), ((1, 0), (0, 0))))
        blocks.append((codes.astype(int), sparse.csr_matrix(sparse.hstack(parts), dtype=float)))
        groups += [part.shape[1] for part in parts]
    fitted, asked = (
        [RelationBlock(codes[rows], matrix) for codes, matrix in blocks]
        for rows in (slice(len(train)), slice(len(train), None))
    )
    start, model = time.process_time(), MyFMRegressor(rank=16)
    model.fit(
        None, train["y"].to_numpy().astype(float), fitted, n_iter=200, n_kept_samples=190, group_shapes=groups
    )
    errors = model.predict(None, asked).clip(1, 5) - test["y"].to_numpy()
    return [float(np.sqrt(np.mean(errors**2))), f"{time.process_time() - start:.1f}"]


def movielens(folder: Path, with_myfm: bool) -> Iterator[list[object]]:
    """The split `u1`, and a hidden fifth of the films."""

    def read(name: str, separator: str, *columns: str) -> pl.DataFrame:
        options = {
            "has_header": False,
            "encoding": "utf8-lossy",
            "quote_char": None,
            "infer_schema_length": None,
        }
        return pl.read_csv(folder / name, separator=separator, new_columns=list(columns), **options)

    train, test = (
        read(name, "\t", "user", "film", "y", "day").with_columns(pl.from_epoch("day").dt.date())
        for name in ("u1.base", "u1.test")
    )
    users = read("u.user", "|", "user", "age", "sex", "job", "zip").with_columns(
        zip="z" + pl.col("zip").str.head(1)
    )
    films = read("u.item", "|", "film", "title", "date", "video", "url", *(f"genre_{k}" for k in range(19)))
    films = films.select("film", *films.columns[5:], year=pl.col("date").str.tail(4).cast(int))
    both, plain = {"user": users, "film": films}, (train.drop("day"), test.drop("day"))
    every, is_hidden = (
        pl.concat(plain),
        pl.col("film").is_in(np.random.default_rng(0).permutation(1682)[:336] + 1),
    )
    hidden = every.filter(~is_hidden), every.filter(is_hidden)
    for name, split, features, compared in [
        ("u1, user and film", plain, {}, True),
        ("u1, 1,000 random features", plain, {"film": with_noise(films[["film"]])}, False),
        ("u1, features and the day", (train, test), both, True),
        ("New films, no features", hidden, {}, False),
        ("New films, features", hidden, both, True),
        ("New films, features and 1,000 random ones", hidden, both | {"film": with_noise(films)}, False),
    ]:
        peer = myfm_error(*split, features) if compared and with_myfm else ["-", "-"]
        yield [name, *scored(*split, features), *peer]


def new_sites(folder: Path) -> Iterator[list[object]]:
    """Six of 36 sites without any value, through `complete`."""
    holed, whole, sites = (
        pl.read_parquet(folder / f"air36{end}.parquet") for end in ("-new_sites", "", ".site")
    )
    hidden = holed["pm25"].is_null() & whole["pm25"].is_not_null()
    for name, features in [
        ("no features", None),
        ("coordinates", sites),
        ("coordinates and 1,000 random ones", with_noise(sites)),
    ]:
        start = time.process_time()
        filled = tenfill.complete(holed, features=None if features is None else {"site": features}, n_jobs=1)
        columns = whole["pm25"], filled["pm25"], filled["lower"], filled["upper"]
        found = judged(*(column.filter(hidden).to_numpy() for column in columns))
        yield [f"New sites, {name}", *found, f"{time.process_time() - start:.1f}", "-", "-"]


def many_labels(labels: int = 100_000) -> Iterator[list[object]]:
    """Planted rows that 100 features all but give, with ten values each. A tenth as many labels are new."""
    rng, count = np.random.default_rng(0), labels + labels // 10
    features = rng.standard_normal((count, 100), np.float32)
    rows = features @ rng.standard_normal((100, 4)) / 10 + 0.3 * rng.standard_normal((count, 4))
    user, item = np.repeat(np.arange(count), 10), rng.integers(200, size=10 * count)
    y = np.sum(rows[user] * rng.standard_normal((200, 4))[item], axis=1) / 2 + rng.normal(0, 0.5, len(user))
    data = pl.DataFrame({"user": user, "item": item, "y": y})
    for name, own in [("no features", None), ("100 features", {"user": features})]:
        found = scored(data[: 10 * labels], data[10 * labels :], own)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        yield [f"{labels:,} labels, {name} ({peak} MB so far)", *found, "-", "-"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movielens", type=Path, help="the folder ml-100k")
    parser.add_argument("--myfm", action="store_true", help="run myFM on it too")
    parser.add_argument("--tables", type=Path, help="a folder with the air36 tables")
    parser.add_argument("--many", action="store_true", help="fit 100,000 planted labels")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tenfill.TenfillWarning)
    list(many_labels(100))  # Loads the kernels.
    header = ["Case", "RMSE", "90% intervals cover", "CPU s", "myFM", "Its CPU s"]
    if options.movielens:
        table(header, movielens(options.movielens, options.myfm))
    if options.tables:
        table(header, new_sites(options.tables))
    if options.many:
        table(header, many_labels())


if __name__ == "__main__":
    main()
