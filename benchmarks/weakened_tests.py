"""What Jace would say of weakened tests if each of a repository's commits were a turn. Read those that it names."""

import argparse
import time
from pathlib import Path

from git import Blob, Repo

from jace.agent_core.features.checks.weakening import bears_on_tests, weakenings


def text(blob: Blob | None) -> str:
    return blob.data_stream.read().decode(errors="replace") if blob else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    parser.add_argument("--commits", type=int, default=100, help="how many of each that change tests or their settings")
    arguments = parser.parse_args()
    times, named = [], 0
    for root in arguments.repositories:
        left = arguments.commits
        for commit in Repo(root).iter_commits(no_merges=True, min_parents=1):
            changes = [each for each in commit.parents[0].diff(commit, no_renames=True) if bears_on_tests(each.b_path)]
            if not changes:
                continue
            texts = {each.b_path: (text(each.a_blob), text(each.b_blob)) for each in changes}
            began = time.process_time()
            found = weakenings(texts)
            times.append(time.process_time() - began)
            if found:
                named += 1
                print(f"{root.name} {commit.hexsha[:9]} {commit.summary[:50]}: {'; '.join(found[:3])}", flush=True)
            if not (left := left - 1):
                break
    middle, slow = (sorted(times)[len(times) * share // 100] * 1000 for share in (50, 95))
    print(f"{named} of {len(times)} commits were named. CPU: median {middle:.0f} ms, 95th percentile {slow:.0f} ms.")


if __name__ == "__main__":
    main()
