import numpy as np
import pytest

from neuralrack.syren.corpus import stand_in


def test_corpus_values_are_pinned():
    slices = np.concatenate([track for tracks in stand_in(0).repetitions for track in tracks])
    assert [len(slices), *slices.mean(axis=0), *slices.std(axis=0)] == pytest.approx(
        [4694, 491.681, 1692.597, 2611.096, 126.096, 493.994, 199.023], abs=1e-3
    )


def test_corpus_has_five_repetitions_of_24_syllables_and_their_mean():
    corpus = stand_in(1)
    assert len(set(corpus.syllables)) == len(corpus.averaged) == 24
    assert [len(tracks) for tracks in corpus.repetitions] == [24] * 5
    onsets = [tracks[7][0] for tracks in corpus.repetitions]
    assert corpus.averaged[7][0] == pytest.approx(np.mean(onsets, axis=0))


def test_f2_rises_out_of_b_and_falls_out_of_d_before_a_back_vowel():
    corpus = stand_in(2)
    f2 = {name: t[:, 1] for name, t in zip(corpus.syllables, corpus.averaged, strict=True)}
    assert f2["bii"][0] < f2["bii"][12] - 100
    assert f2["duu"][0] > f2["duu"][12] + 300
