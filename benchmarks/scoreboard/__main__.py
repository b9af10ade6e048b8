"""Solve every sequence, shot and problem in `RANKTHREE_DATA`, and print the scores beside COLMAP's or Ceres'."""

import argparse
import sys

from ..cases.datasets import DATA, FOOTAGE, PROBLEM, datasets_in
from ..publish import ROOT, replace_results
from . import ours, peers, tables


def is_published(dataset):
    return dataset.kind == PROBLEM or (dataset.kind == FOOTAGE and dataset.reference() is not None)


def rows_of(datasets, with_peers, heading, describe):
    """Each is printed as soon as it is known."""
    rows = []
    for dataset in datasets:
        print("" if rows else f"\n{heading}\n", end="")
        rows.append((dataset, ours.score(dataset), peers.best_score(dataset) if with_peers else None))
        print(describe(*rows[-1]), flush=True)
    return rows


def publish(part, heading, describe, rows):
    if lacking := [dataset.name for dataset, _, peer in rows if peer is None]:
        sys.exit(f"error: no peer ran on {', '.join(lacking)}. Install pycolmap and libceres-dev")
    if rows:
        replace_results(ROOT / "README.md", part, "\n".join([heading, *(describe(*row) for row in rows)]))


def main(words, no_peers, publishing):
    datasets = [each for each in datasets_in(DATA) if not words or any(word in each.name for word in words)]
    datasets = [each for each in datasets if not publishing or is_published(each)]
    if not datasets:
        sys.exit(f"error: {DATA} has no such footage, tracks or problems. Set RANKTHREE_DATA to a folder that has")
    scenes = rows_of([each for each in datasets if each.kind != PROBLEM], not no_peers, tables.DETAILS, tables.details)
    problems = [each for each in datasets if each.kind == PROBLEM]
    problems = rows_of(problems, not no_peers, tables.PROBLEM_HEADER, tables.problem)
    if publishing:
        publish("footage", tables.FOOTAGE_HEADER, tables.footage, scenes)
        publish("problems", tables.PROBLEM_HEADER, tables.problem, problems)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the data with one of these in their path")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument(
        "--publish", dest="publishing", action="store_true", help="run what the README shows, and rewrite its tables"
    )
    main(**vars(parser.parse_args()))
