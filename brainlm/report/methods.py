"""The methods paragraph of an encoding analysis, from its settings and results."""

from collections.abc import Iterable

from brainlm.encoding.parts import N_STRETCHES
from brainlm.encoding.problem import ALPHAS
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.features.catalogue import CONTROLS, FEATURES
from brainlm.features.hierarchy import N_CLUSTERS
from brainlm.features.rewriting import N_SWAPS, SHUFFLED_WORDS
from brainlm.lm.windows import ACTIVATION_CONTEXT, LONGEST_DEFAULT_CONTEXT
from brainlm.report.page import Section, render_section

_POOLINGS = {"mean": "the mean over its words", "last": "those of its last word"}


def describe_features(result: EncodingResult) -> str:
    """The features as a phrase, which names the model only for those that come from it."""
    names = result.settings.features
    from_model = [name for name in names if name in FEATURES and name not in CONTROLS]
    phrases = [f"the {_listed(from_model)} of {result.model}"] if from_model else []
    return _listed(phrases + [f"the regressor “{name}”" for name in names if name not in from_model])


def methods_section(result: EncodingResult, preprocessing: str = "", simulated: bool = False) -> Section:
    """A paragraph to paste into a paper. Where subjects differ, it says which had what."""
    subjects, settings = result.subjects, result.settings
    controls = ["word rate", "word length", f"log word frequency (wordfreq, language “{settings.language}”)"]
    pooling = subjects[0].pooling and _by_subject(
        subjects, (_POOLINGS[str(each.pooling)] for each in subjects)
    )
    if pooling:
        controls = ["a text's number of words", *(f"mean {control}" for control in controls[1:])]
    return render_section(
        "Methods",
        "methods.html",
        pooling=pooling,
        estimated=any(each.estimated for each in subjects),
        simulated=simulated,
        settings=settings,
        n_subjects=len(subjects),
        runs=_span(each.n_runs for each in subjects),
        volumes=_span(each.n_volumes for each in subjects),
        tr=_span(each.tr for each in subjects),
        preprocessing=preprocessing.rstrip("."),
        region_means=subjects[0].parcels is not None,
        pooled=any(each.membership.sizes.max() > 1 for each in subjects),
        features=describe_features(result),
        predictions=_listed([name for name in ("surprisal", "entropy") if name in settings.features]),
        contexts=(ACTIVATION_CONTEXT, LONGEST_DEFAULT_CONTEXT),
        controls=_listed([*controls, *(f"“{name}”" for name in settings.controls)]),
        resampling=_by_subject(subjects, map(_resampling, subjects)),
        alphas=ALPHAS,
        validation=_by_subject(subjects, (each.validation for each in subjects)),
        layers=sorted(set(result.layers["layer"])),
        chosen=_span(each.layer for each in subjects if each.layer is not None),
        rotating=sum("held out in turn" in each.validation for each in subjects),
        ceiling=result.scores["ceiling"].notna().any(),
        families=_families(result),
        n_swaps=N_SWAPS,
        n_shuffled=SHUFFLED_WORDS,
        n_clusters=N_CLUSTERS,
        n_stretches=N_STRETCHES,
        preferred="preferred" in result.tables,
    )


def _families(result: EncodingResult) -> set[str]:
    """The built-in features that any analysis used, without their numbers."""
    settings = result.settings
    names = [*settings.features, *settings.controls, settings.predictor]
    return {name.partition(":")[0] for name in names if name in FEATURES} | set(settings.analyses)


def _resampling(subject: SubjectResult) -> str:
    if subject.delays is None:
        return "convolved with SPM's canonical haemodynamic response"
    delays = _listed([f"{delay:g}" for delay in subject.delays])
    return f"summed at each volume's time under a three-lobe Lanczos kernel, at delays of {delays} s"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _span(values: Iterable[float]) -> str:
    """``6`` or ``4 to 6``; nothing for no values."""
    ordered = sorted(set(values))
    return " to ".join(dict.fromkeys(f"{value:,g}" for value in ordered[:1] + ordered[-1:]))


def _by_subject(subjects: Iterable[SubjectResult], phrases: Iterable[str]) -> str:
    """The phrase that all subjects share, or each with its subjects."""
    owners: dict[str, list[str]] = {}
    for subject, phrase in zip(subjects, phrases, strict=True):
        owners.setdefault(phrase, []).append(subject.subject)
    if len(owners) == 1:
        return next(iter(owners))
    return "; ".join(f"{phrase} (for {_listed(names)})" for phrase, names in owners.items())
