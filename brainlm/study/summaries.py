"""A study's results across subjects, each written only when its parts have changed."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.io.cache import digest
from brainlm.io.outputs import output_folder
from brainlm.report.page import Section, titled
from brainlm.study.data import DataSettings
from brainlm.study.file import Analysis
from brainlm.study.jobs import Failure
from brainlm.study.ledger import Part
from brainlm.study.model import ModelSettings
from brainlm.study.plan import Plan, model_folder
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated


class Summaries:
    """Summarises the parts that are done. What cannot be summarised is added to `failures`."""

    def __init__(self, plan: Plan) -> None:
        self.study, self.out, self.failures = plan.study, plan.out, list[Failure]()
        self.simulated = bool(self.study.data and is_simulated(self.study.data.data))
        self._done = {key: [part for part in parts if part.done] for key, parts in plan.parts.items()}

    def done(self, analysis: Analysis) -> dict[ModelSettings, list[Part]]:
        """The finished parts of each model that has any."""
        return {model: parts for (own, model), parts in self._done.items() if own is analysis and parts}

    def by_model(
        self,
        analysis: Analysis,
        data: DataSettings,
        outputs: Iterable[str],
        write: Callable[[ModelSettings, Path], list[Section]],
    ) -> list[Section]:
        """A summary for each model, as for `once`."""
        sections, done = [], self.done(analysis)
        for model, parts in done.items():
            name = model_folder(analysis, model)
            own = self.once(name, analysis, data, {model: parts}, outputs, partial(write, model))
            sections += titled(f"{analysis.name}, {model.model}" if len(done) > 1 else analysis.name, own)
        return sections

    def once(
        self,
        name: str,
        analysis: Analysis,
        data: DataSettings,
        done: Mapping[ModelSettings, list[Part]],
        outputs: Iterable[str],
        write: Callable[[Path], list[Section]],
    ) -> list[Section]:
        """The sections of the summary in the folder `name`, written unless it is of just these parts."""
        keys, models = [[part.key for part in parts] for parts in done.values()], list(done)
        part = Part(self.out, name, digest(keys, self.simulated))
        try:
            with part.claimed():
                if not part.done:
                    settings, lms = [data, models[0], *analysis.settings], [each.load() for each in models]
                    record = provenance(settings, lms, [self.study.path], self.study.seed)
                    with output_folder(part.folder, "run", record, outputs) as folder:
                        sections = write(folder)
                    part.finish(sections)
                return part.result()
        except (InputError, OSError) as error:
            self.failures.append(Failure.of(name, error))
            return []
