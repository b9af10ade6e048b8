"""Add results to a remote's results branch, and build the site.

Run `python -m benchmarks.history REMOTE ASV_RUN_ARGUMENT ...` in the root of a checkout.
The branch has no history in common with the code's.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

BRANCH = "results"
MACHINE = "ci"  # hosted runners get a new name for every job
SOME_FAILED = 2  # asv's status if a benchmark fails, as it must at a commit older than the function that it measures


def git(*arguments, folder=".", check=True):
    return subprocess.run(["git", *arguments], cwd=folder, check=check, stdout=subprocess.PIPE, text=True)


def asv(*arguments, allowed=(0,)):
    result = subprocess.run([sys.executable, "-m", "asv", *arguments], stdin=subprocess.DEVNULL, check=False)
    if result.returncode not in allowed:
        result.check_returncode()


def open_branch(remote, folder):
    """As a worktree, which shares the checkout's credentials."""
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"error: {folder} holds results that are not on the branch. Move it away first")
    git("worktree", "prune")
    if git("ls-remote", "--heads", remote, BRANCH).stdout:
        git("fetch", "--quiet", remote, BRANCH)
        start = "FETCH_HEAD"
    else:
        nothing = subprocess.run(["git", "mktree"], input="", check=True, stdout=subprocess.PIPE, text=True).stdout
        start = git("commit-tree", nothing.strip(), "-m", "Start the benchmark results").stdout.strip()
    git("worktree", "add", "--quiet", "--detach", folder, start)


def push(remote, folder):
    git("add", "--all", folder=folder)
    if git("status", "--porcelain", folder=folder).stdout:
        git("commit", "--quiet", "-m", f"Add results up to {git('rev-parse', 'HEAD').stdout[:12]}", folder=folder)
        git("push", "--quiet", remote, f"HEAD:refs/heads/{BRANCH}", folder=folder)


def main(remote, *arguments):
    folder = Path(json.loads(Path("asv.conf.json").read_text())["results_dir"]).resolve()
    open_branch(remote, folder)
    asv("machine", "--yes", "--machine", MACHINE)
    asv("run", "--machine", MACHINE, "--show-stderr", *arguments, allowed=(0, SOME_FAILED))
    push(remote, folder)
    asv("publish")
    shutil.rmtree(folder)  # all of it is on the branch now


if __name__ == "__main__":
    main(*sys.argv[1:])
