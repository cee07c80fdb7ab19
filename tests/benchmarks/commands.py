"""Every command, from files to results, on a small simulated input and on one ten times larger.

``python -m tests.benchmarks.commands check probe`` times only those. Each starts in a new process with an
empty feature cache. The model is Pythia-70m, which must have been downloaded.

The Python forms have no rows, since each is its command's code without the start of a process and the
writing: `load_subjects` and `EncodingModel` for encode, `TextDecoder` for decode, `check_runs`, `run_study`,
`fit_reading_times`, `train_model`, `simulate_dataset`, and `LanguageModel` for the rest.
"""

import os
import sys
import tempfile
import threading
from contextlib import chdir, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.benchmarks._process import measure

MODEL = "EleutherAI/pythia-70m"
_FIT, _LISTENING = f"runs.tsv -m {MODEL} --layers 3", "4 runs of 60 volumes and 1,000 targets"
# Each command's arguments, and its small input.
COMMANDS = {
    "runs": ("bids", "A BIDS folder of 8 runs"),
    "check": ("bids", "8 runs of 300 volumes, 4,096 voxels and 236 confounds"),
    "encode": (_FIT, f"{_LISTENING}; one layer"),
    "compare": (f"{_FIT} -m untrained:{MODEL}", "The same; two models"),
    "decode": (_FIT, "The same; one run is decoded"),
    "run": ("study.toml", "That `encode` as a study"),
    "reading-times": (f"times.tsv --rt rt -m {MODEL}", "36,000 trials of 1,000 words"),
    "surprisal": (f"text.txt -m {MODEL}", "1,000 words"),
    "extract": (f"text.txt -m {MODEL}", "1,000 words; all layers"),
    "probe sentences": (f"text.txt -m {MODEL}", "100 sentences"),
    "probe pairs": (f"pairs.tsv -m {MODEL}", "100 pairs"),
    "probe similarity": (f"ratings.tsv -m {MODEL}", "300 pairs"),
    "train ngram": ("corpus.txt", "5,000 words"),
    "train embeddings": ("corpus.txt --epochs 2", "5,000 words; two epochs"),
    "train lstm": ("corpus.txt --epochs 2", "5,000 words; two epochs"),
    "simulate": ("told0.txt told1.txt", "600 words; two subjects"),
    "fetch natural-stories": ("--mirror MIRROR", "1,000 words, from a local server"),
    "fetch lebel-components": ("--subject UTS01 --mirror MIRROR", "20 runs, from a local server"),
}
# These take no input that could grow.
FIXED = {
    "demo": (f"-m {MODEL} -o OUT", "The sample"),
    "probe words": (f"The -m {MODEL}", "One word"),
    "cache": ("", "An empty cache"),
    "--help": ("", ""),
}
# The stand-in files have other checksums than those that ship with brainlm.
_FETCH = (
    "import json; from brainlm.io.downloads import PublicSet; from brainlm.cli.main import main;"
    "sums = json.load(open('mirror/checksums.json'));"
    "PublicSet.checksums = property(lambda self: sums[self.name]); main()"
)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def timed(name, arguments, folder):
    """Two cells: the seconds and the peak memory."""
    root = str(Path(__file__).resolve().parents[2])
    with chdir(folder), tempfile.TemporaryDirectory() as scratch, serving(folder / "mirror") as mirror:
        words = [{"MIRROR": mirror, "OUT": f"{scratch}/out"}.get(w, w) for w in f"{name} {arguments}".split()]
        seconds, gigabytes = measure(
            *(("-c", _FETCH) if name.startswith("fetch") else ("-m", "brainlm")),
            *words,
            BRAINLM_CACHE=f"{scratch}/cache",
            PYTHONPATH=os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")])),
            no_proxy=",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
        )
    return f"{seconds:.1f} s | {gigabytes:.2f} GB"


def main(asked=()):
    if unknown := set(asked) - {name.split()[0] for name in COMMANDS | FIXED}:
        sys.exit(f"No command is called {min(unknown)}.")
    with tempfile.TemporaryDirectory() as path:
        folders = [Path(path) / "1", Path(path) / "10"]
        for folder in folders:
            folder.mkdir()
            # In another process, since a child's peak memory is never below its parent's.
            measure("-m", "tests.benchmarks._command_inputs", folder, folder.name)
            study = f'models = ["{MODEL}"]\n[data]\npath = "runs.tsv"\n[encode]\nlayers = [3]\n'
            (folder / "study.toml").write_text(study)
        print("| Command | Small input | Time | Peak memory | Ten times larger | Peak memory |")
        print("|---|---|---|---|---|---|")
        for name, (arguments, small) in (COMMANDS | FIXED).items():
            if asked and name.split()[0] not in asked:
                continue
            if name in FIXED:
                cells = [timed(name, arguments, folders[0]), "|"]
            else:
                cells = [timed(name, f"{arguments} -o OUT", folder) for folder in folders]
            print(f"| `{name}` | {small} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
