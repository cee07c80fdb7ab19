"""All three analyses on the simulated sample, with one report."""

from collections.abc import Callable
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.decoding.metrics import SharedWords
from brainlm.encoding.settings import EncodingSettings
from brainlm.io.outputs import output_folder, write_text
from brainlm.lm.similarity import TextEmbedder
from brainlm.reading.settings import ReadingSettings
from brainlm.report.encoding import encoding_sections
from brainlm.report.page import render_page, titled
from brainlm.report.reading import reading_sections
from brainlm.study.data import DataSettings
from brainlm.study.decode import DecodeSettings, decoded_sections, run_decode
from brainlm.study.encode import run_encode
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.reading import ReadingFiles, run_reading_times
from brainlm.study.sample import sample_folder


def run_demo(
    model: ModelSettings,
    out: Path,
    *,
    seed: int = 0,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> None:
    """What `brainlm demo` does. Each analysis has its own folder under `out`."""
    sample, lm = sample_folder(), model.load()
    lm.require_left_to_right()
    data = DataSettings(
        data=sample / "runs.tsv", atlas=str(sample / "atlas.nii.gz"), labels=sample / "labels.tsv"
    )
    try:
        embedder = TextEmbedder().name
    except InputError:
        say("No text encoder can be downloaded, so decoded text is scored by its shared words.")
        embedder = SharedWords.name
    with output_folder(out, "demo", provenance([model], [lm], [], seed), []) as folder:
        say("1/3 Encoding models of simulated fMRI")
        encoded = run_encode(data, model, EncodingSettings(), out / "encode", seed=seed, progress=progress)

        say("2/3 Decoding a story from simulated fMRI")
        first = encoded.subjects[0]
        decoded = run_decode(
            data.model_copy(update={"subjects": (first.subject,)}),
            model,
            EncodingSettings(layers=None if first.layer is None else (first.layer,)),
            DecodeSettings(runs=(first.time_course.run,), embedder=embedder),
            out / "decode",
            seed=seed,
            progress=progress,
        )

        say("3/3 Surprisal and simulated reading times")
        columns = ReadingSettings(rt="rt")
        files = ReadingFiles(table=sample / "reading_times.tsv")
        read = run_reading_times(files, [model], columns, out / "reading-times", seed=seed, progress=progress)

        sections = [
            *titled("Encoding", encoding_sections(encoded, simulated=True, preprocessing=data.cleaning)),
            *titled("Decoding", decoded_sections(decoded, simulated=True)),
            *titled("Reading", reading_sections(read, simulated=True)),
        ]
        write_text(folder / "report.html", render_page("brainlm demo", sections, simulated=True))
