"""`equivalent` and `is_functor`."""

import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn import R, para, rules


def scaling(step=0.1, unit=1.0, start=0.5, pull=1.0):
    """The learner of λ, with its weight stored in multiples of `unit`."""
    return plr.Learner(
        R(1),
        R(1),
        init=lambda seed: np.array([start / unit]),
        implement=lambda p, a: unit * p * a,
        update=lambda p, a, b: p - step / unit * a * (unit * p * a - b),
        request=lambda p, a, b: a - pull * unit * p * (unit * p * a - b),
    )


def checks(report):
    return [failure.check for failure in report.failures]


def test_backprop_is_equivalent_to_its_formulas_from_the_same_numbers():
    assert plr.equivalent(plr.Backprop(0.1)(para.scale()), scaling()).ok


def test_each_function_can_tell_learners_apart():
    assert checks(plr.equivalent(scaling(), scaling(step=0.12))) == ["update"]
    assert checks(plr.equivalent(scaling(), scaling(pull=0.9))) == ["request"]
    assert checks(plr.equivalent(scaling(), plr.identity(R(1)))) == ["implement"]
    assert checks(plr.equivalent(scaling(), plr.identity(R(2)))) == ["types"]


def test_a_counterexample_reproduces_the_difference():
    f, g = scaling(), scaling(pull=0.9)
    example = plr.equivalent(f, g).failures[0].counterexample
    p, q, a, b = (example[name] for name in "pqab")
    assert abs(f.request(p, a, b) - g.request(q, a, b)) > 1e-4


def test_a_change_of_parameter_needs_no_translation_if_the_starts_correspond():
    assert plr.equivalent(scaling(), scaling(unit=2)).ok


def test_a_given_translation_is_the_one_that_is_tested():
    f, g = scaling(), scaling(unit=2, start=3)
    assert not plr.equivalent(f, g).ok
    assert plr.equivalent(f, g, translate=lambda p: {"learner": p["learner"] / 2}).ok
    assert not plr.equivalent(f, g, translate=lambda p: p).ok


def test_vector_wires_are_compared_flat():
    assert plr.equivalent(plr.identity(R(1) @ R(2)), plr.identity(R(3))).ok
    assert not plr.equivalent(plr.swap(R(1), R(2)), plr.identity(R(3))).ok


def test_learners_on_sets_need_examples():
    def table(update):
        word = plr.Set("word")
        return plr.Learner(word, word, lambda seed: {}, lambda p, a: p.get(a, "?"), update)

    last, first = table(lambda p, a, b: {**p, a: b}), table(lambda p, a, b: {a: b, **p})
    with pytest.raises(ValueError, match=r"Set\('word'\) cannot be sampled"):
        plr.equivalent(last, first)
    assert plr.equivalent(last, first, ["a", "b"], ["x", "y"]).ok
    assert checks(plr.equivalent(last, first, ["a", "a"], ["x", "y"])) == ["update"]
    assert plr.equivalent(last, first, ["a"]).skipped


def test_backprop_is_a_functor():
    report = plr.is_functor(plr.Backprop(0.1))
    assert (report.ok, report.skipped) == (True, ())


def test_backprop_survives_collapsing_ties_and_dropout():
    layer = para.dense(2, 2)
    f = (layer >> para.dropout(R(2), 0.5) >> layer).tie("dense", "dense_2")
    report = plr.is_functor(plr.Backprop(0.1, optimizer="momentum"), f)
    assert report.ok
    assert [skip.part for skip in report.skipped] == ["series", "parallel"]


def test_feedback_alignment_is_not_a_functor_because_of_how_it_is_cut():
    report = plr.is_functor(rules.FeedbackAlignment(0.1))
    assert {failure.part for failure in report.failures} == {"collapse"}
    assert "update" in checks(report)


def test_a_rule_that_acts_on_each_weight_alone_is_a_functor():
    class Halved(rules.Rule):
        def gradient(self, layer):
            return layer.gradient([slope / 2 for slope in layer.slopes])

    assert plr.is_functor(Halved(0.1), para.scale(), para.scale()).ok


@pytest.mark.slow
def test_clipping_by_global_norm_breaks_series_and_parallel_but_not_collapse():
    rule = plr.Backprop(optimizer=optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.1)))
    report = plr.is_functor(rule, para.scale(), para.scale())
    assert {failure.part for failure in report.failures} == {"series", "parallel"}


def test_bad_arguments():
    with pytest.raises(TypeError, match="a rule with its settings"):
        plr.is_functor(plr.Backprop)
    with pytest.raises(TypeError, match="one or two Paras"):
        plr.is_functor(plr.Backprop(), scaling())
    with pytest.raises(TypeError, match="two Learners"):
        plr.equivalent(para.scale(), scaling())
    with pytest.raises(ValueError, match="steps"):
        plr.equivalent(scaling(), scaling(), steps=0)
