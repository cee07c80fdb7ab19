"""Each analysis recovers a planted cause, and finds nothing where there is none."""

import numpy as np
import pandas as pd
import pytest

from brainlm import EncodingModel, InputError, LanguageModel, Transcript
from brainlm.encoding.analysis import gather
from brainlm.features.catalogue import FEATURES
from tests.studies import VOCABULARY, response, smooth_noise, story, subject

pytestmark = pytest.mark.filterwarnings("error")
STORIES = [story(k) for k in range(8)]


def signals(lm, feature, layer=2, stories=STORIES, n_targets=1):
    """For each story, (n_volumes, n_targets) responses to random mixtures of a feature's units."""
    kind = FEATURES[feature]
    source = EncodingModel(lm, layers=[layer]).source
    values = kind.compute(source, [each.words for each in stories], *[layer] * kind.layered)
    values = [each.reshape(len(each), -1) for each in values]
    mean, spread = np.nanmean(np.vstack(values), axis=0), np.nanstd(np.vstack(values), axis=0)
    mixture = np.random.default_rng(0).normal(size=(len(mean), n_targets))
    return [
        response(told, np.nan_to_num((each - mean) / spread) @ mixture)
        for told, each in zip(stories, values, strict=True)
    ]


def planted(regions, noise=0.5, n_test=3, seed=0, stories=STORIES):
    """A subject with a region for each named signal, and one of noise."""
    rng = np.random.default_rng(seed)
    bolds = [
        np.hstack([*run, np.zeros((120, 1))]) + noise * smooth_noise(rng, 120, len(regions) + 1, 0.6)
        for run in zip(*regions.values(), strict=True)
    ]
    return subject(bolds, stories, n_test, name=f"s{seed}", names=(*regions, "noise"))


def tables(lm, regions, n_test=3, noise=0.5, **settings):
    return (
        EncodingModel(lm, **{"layers": [2], "hrf": True, **settings})
        .fit(planted(regions, noise, n_test))
        .result_.tables
    )


def found(table, level, q="q_gain"):
    rows = table[table[q] < 0.01]
    return set(zip(rows["region"], rows[level], strict=True))


@pytest.mark.parametrize(
    "features",
    [
        ("activations", "lens:0"),
        ("syntax", "semantics"),
        ("class_surprisal", "lexical_surprisal"),
        ("cluster_surprisal:6", "within_cluster_surprisal:6"),
        ("activations", "shuffled"),
        ("attention_entropy", "attention_distance", "surprisal"),
    ],
)
def test_each_region_needs_its_own_feature_and_no_other(tiny_lm, features):
    regions = {name: signals(tiny_lm, name) for name in features}
    partition = tables(tiny_lm, regions, features=features)["partition"]
    assert found(partition, "feature", "q_unique") == {(name, name) for name in features}
    own = partition["region"] == partition["feature"]
    assert (partition["r2_alone"][own] >= partition["r2_unique"][own] - 0.03).all()
    assert partition["r2_unique"][~own].max() < 0.02 < partition["r2_unique"][own].min()
    assert (partition["q_alone"][partition["region"] == "noise"] > 0.05).all()


@pytest.mark.parametrize("n_test", [0, 3])
def test_partition_equals_separate_models(tiny_lm, n_test):
    person = planted({name: signals(tiny_lm, name) for name in ("activations", "surprisal")}, n_test=n_test)

    def fitted(*features):
        return EncodingModel(tiny_lm, features=features, layers=[2], hrf=True).fit(person).result_

    both, alone = fitted("activations", "surprisal"), fitted("surprisal").regions
    partition = both.tables["partition"].set_index("feature")
    np.testing.assert_allclose(partition["r2_alone"]["surprisal"], alone["r2_gain"], atol=1e-6)
    np.testing.assert_allclose(
        partition["r2_unique"]["activations"], both.regions["r2"] - alone["r2"], atol=1e-6
    )


@pytest.mark.parametrize(("n_test", "noise"), [(2, 0.7), (2, 1.2), (0, 0.7)])
def test_a_correlated_bystander_is_not_unique(tiny_lm, n_test, noise):
    rng = np.random.default_rng(0)
    bolds = [
        each + noise * smooth_noise(rng, 120, 300)
        for each in signals(tiny_lm, "activations", n_targets=300)[: 3 + n_test]
    ]
    model = EncodingModel(tiny_lm, features=["activations", "shuffled"], layers=[2], hrf=True)
    result = model.fit(subject(bolds, STORIES[: 3 + n_test], n_test)).result_
    targets = result.tables["partition_targets"].query("feature == 'shuffled'")
    assert (targets["q_alone"] < 0.05).mean() > 0.5
    assert (targets["p_unique"] < 0.05).mean() < 0.07
    assert result.tables["partition"].set_index("feature")["p_unique"]["shuffled"] > 0.05


def test_a_held_out_story_has_no_say_in_the_layer_that_predicts_it(tiny_lm):
    from brainlm.encoding.contrasts import Contrasts

    def first_story(first_layer):
        # The first story is so much cleaner than the others that it would decide the layer.
        bolds = [smooth_noise(np.random.default_rng(k), 120, 20) for k in range(4)]
        bolds[0] = signals(tiny_lm, "activations", first_layer, n_targets=20)[0]
        people = [subject(bolds, STORIES[:4])]
        model = EncodingModel(tiny_lm, features=["activations", "surprisal"], hrf=True)
        problem, search, owners = model.search(people)
        alone = Contrasts(problem, search, model.settings.features, people, owners).predict(["activations"])
        np.testing.assert_array_equal(
            alone[:120, :], problem.fit(["activations"], search.chosen[0][0]).predictions[:120, :]
        )
        return np.hstack([search.predictions[:120, :], alone[:120, :]]), search.chosen[0]

    (one, layers), (other, other_layers) = first_story(0), first_story(3)
    assert layers != other_layers
    np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("n_test", [0, 3])
def test_preferred_layer(tiny_lm, n_test):
    regions = {f"layer{k}": signals(tiny_lm, "activations", k) for k in (0, 3)}
    preferred = tables(tiny_lm, regions, n_test, layers=None)["preferred"].set_index("region")
    assert preferred["best"][:2].tolist() == [0, 3]
    assert preferred["high"]["layer0"] < preferred["low"]["layer3"]
    assert preferred.loc["noise", ["best", "low", "high"]].isna().all()


@pytest.mark.parametrize("n_test", [0, 2])
def test_the_range_of_a_noisy_voxel_holds_its_layer(tiny_lm, n_test):
    rng = np.random.default_rng(0)
    bolds = [
        each + 2 * smooth_noise(rng, 120, 400) for each in signals(tiny_lm, "activations", n_targets=400)
    ]
    result = EncodingModel(tiny_lm, hrf=True).fit(subject(bolds, STORIES, n_test)).result_
    targets = result.tables["preferred_targets"].dropna()
    assert len(targets) > 200
    assert ((targets["low"] <= 2) & (targets["high"] >= 2)).mean() > 0.95 > (targets["best"] == 2).mean()


def test_timescale(tiny_lm):
    regions = {"short": signals(tiny_lm, "context:2"), "long": signals(tiny_lm, "context:32")}
    result = tables(tiny_lm, regions, analyses=["context"], contexts=[2, 8, 32])
    preferred = result["preferred"].set_index("region")
    assert preferred["best"][:2].tolist() == [2, 32]
    assert preferred["low"]["long"] > 2
    assert pd.isna(preferred["best"]["noise"])


def test_forecast():
    # Without context or positions, words far apart have nothing in common.
    lm = LanguageModel("random:8")
    regions = {"now": signals(lm, "activations", 0), "ahead": signals(lm, "forecast:40", 0)}
    result = tables(lm, regions, layers=[0], analyses=["forecast"], distances=[15, 40, 80])
    assert found(result["forecast"], "distance") == {("ahead", 40)}
    assert result["preferred"]["best"].fillna(0).tolist() == [0, 40, 0]


def test_lens(tiny_lm):
    regions = {f"layer{k}": signals(tiny_lm, f"lens:{k}") for k in (1, 3)}
    result = tables(tiny_lm, regions, analyses=["lens"], features=["surprisal"])
    assert result["preferred"]["best"].fillna(-1).tolist() == [1, 3, -1]
    bits = np.concatenate([tiny_lm.surprisal(each.words) for each in STORIES[-3:]]).mean()
    assert result["lens"]["bits_per_word"].iloc[-1] == pytest.approx(bits, abs=1e-3)


def test_heads(tiny_lm):
    result = tables(tiny_lm, {f"head{k}": signals(tiny_lm, f"head:{k}") for k in (1, 4)}, analyses=["heads"])
    gains = result["heads"].pivot(index="head", columns="region", values="r_gain")
    assert gains.idxmax()[["head1", "head4"]].tolist() == [1, 4]
    assert "noise" not in dict(found(result["heads"], "head"))
    np.testing.assert_allclose(
        result["attention"].groupby(["head", "position"])["weight"].sum(), 1, atol=1e-5
    )


def test_phrases(tiny_lm):
    up, down = VOCABULARY[3], VOCABULARY[9]
    drive = [
        response(each, np.array([(w == up) - 1.0 * (w == down) for w in each.words])) for each in STORIES
    ]
    phrases = tables(tiny_lm, {"tuned": drive}, features=["embeddings"], analyses=["phrases"])["phrases"]
    assert set(phrases["region"]) == {"tuned"}
    assert set(phrases["run"]) <= {"run5", "run6", "run7"}
    for direction, word in (("most", up), ("least", down)):
        own = phrases["phrase"][phrases["direction"] == direction]
        assert [word in phrase.split() for phrase in own] == [True] * 5


def test_the_response_to_surprisal_has_its_sign_and_its_peak(tiny_lm):
    more = signals(tiny_lm, "surprisal")
    regions = {"more": more, "less": [-each for each in more], "length": signals(tiny_lm, "word_length")}
    result = tables(tiny_lm, regions, analyses=["predictability"])
    effects = result["predictability"]
    assert (np.sign(effects["effect"]) * (effects["q"] < 0.05)).tolist() == [1, -1, 0, 0]
    curve = result["responses"].query("region == 'more'").set_index("delay")["effect"]
    assert curve.idxmax() in (4, 6)
    assert curve.max() == pytest.approx(effects["effect"][0], rel=0.2)


def signed_effects(lm, people, name):
    model = EncodingModel(lm, features=[name], analyses=["predictability"], predictor=name)
    return gather([model.fit(each).result_ for each in people], "tiny", model.settings).tables


def test_subjects_who_share_a_story_share_the_shift_of_a_signed_effect(tiny_lm):
    rng = np.random.default_rng(0)
    told, shared = (
        story(0, 300, random=lambda rng, onsets: rng.normal(size=len(onsets))),
        smooth_noise(rng, 300, 600),
    )
    names, confounds = tuple(map(str, range(600))), smooth_noise(rng, 300, 40)
    people = [
        subject(
            [shared + smooth_noise(rng, 300, 600)], [told], name=f"s{k}", names=names, confounds=confounds
        )
        for k in range(5)
    ]
    result = signed_effects(tiny_lm, people, "random")
    for name in ("predictability", "responses"):
        rates = (result[name]["p"] < 0.05).groupby(result[name]["subject"]).mean()
        assert len(rates) == 6
        assert rates.between(0.025, 0.075).all()


def test_random_features_have_no_signed_effect_on_alice(tiny_lm, real_data):
    from dataclasses import replace

    from brainlm import load_subjects
    from brainlm.encoding.findings import with_test
    from brainlm.encoding.predictability import predictability

    with pytest.warns(UserWarning, match="s33 has no usable target"):
        people = load_subjects(real_data / "alice/runs.tsv")[:3]
    told, rng = people[0].runs[0].run.transcript, np.random.default_rng(0)
    columns = {f"random{k}": rng.normal(size=len(told)) for k in range(30)}
    told = Transcript(told.words, told.onsets, told.offsets, columns)
    people = [
        replace(p, runs=(replace(p.runs[0], run=replace(p.runs[0].run, transcript=told)),)) for p in people
    ]
    problems = [EncodingModel(tiny_lm, features=["random0"]).search([each])[0] for each in people]
    p = []
    for name in columns:
        each = [
            predictability(problem, [one], name)[0] for problem, one in zip(problems, people, strict=True)
        ]
        total = pd.DataFrame({"effect": sum(one.tables["predictability"]["effect"] for one in each)})
        null = [curve for one in each for curve in one.nulls["predictability/effect"]]
        p += list(with_test(total, "effect", null)["p"])
    assert np.mean(np.array(p) < 0.05) < 0.1
    assert 0.4 < np.mean(p) < 0.6


def test_the_group_has_rows_in_every_table_of_regions(tiny_lm):
    regions = {"deep": signals(tiny_lm, "activations", 3)}
    model = EncodingModel(
        tiny_lm, features=["activations", "surprisal"], analyses=["context"], contexts=[2, 96], hrf=True
    )
    results = [result for _, result in model.fit_together([planted(regions, seed=k) for k in range(2)])]
    result = gather(results, "tiny", model.settings).tables
    by_subject = dict(list(result["partition"].groupby("subject")))
    mean = (by_subject["s0"]["r2_unique"].to_numpy() + by_subject["s1"]["r2_unique"].to_numpy()) / 2
    np.testing.assert_allclose(by_subject["group"]["r2_unique"], mean)
    assert found(by_subject["group"], "feature", "q_unique") == {("deep", "activations")}
    assert result["preferred"].query("subject == 'group'")["best"].fillna(-1).tolist() == [3, -1, 96, -1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["lens:9"]}, "no layer 9"),
        ({"features": ["forecast:x"]}, "write forecast:N"),
        ({"features": ["forecast"]}, "Did you mean 'forecast:1'"),
        ({"features": ["head:5"]}, "heads are 1 to 4"),
        ({"features": ["syntax"], "language": "fr"}, "--word-classes"),
        ({"features": ["syntax"], "word_classes": "pos"}, "column of word classes 'pos'"),
        ({"features": ["surprisal"], "analyses": ["context"]}, "Add activations"),
        ({"analyses": ["context"], "contexts": [2, 999]}, "context of 999"),
        ({"analyses": ["predictability"], "predictor": "embeddings"}, "several numbers"),
    ],
)
def test_refusals(tiny_lm, settings, message):
    with pytest.raises(InputError, match=message):
        EncodingModel(tiny_lm, layers=[2], **settings).fit(subject([np.eye(120)[:, :2]] * 4, STORIES[:4], 1))
