"""Mixes of settings, dtypes, shapes and formats, each held to the reference."""

import pytest

from tests.padding.cases import random_case
from tests.padding.checks import check_padded_again, check_resolved_policy, check_unpad, padded


@pytest.mark.parametrize("seed", range(40))
def test_a_mix_of_settings_equals_the_reference_and_unpads(seed):
    data, policy = random_case(seed)
    check_unpad(*padded(data, policy, files=seed % 3 == 0 and len(data["tokens"]) < 40))


RARE = {
    "overhang": ["pad_before"],
    "follower of windows": ["follows", "split"],
    "follower of an overhang": ["follows", "pad_before"],
    "dropped windows": ["split", "'last': 'drop'", "ignore"],
    "dropped rows of a stream": ["concat", "'last': 'drop'"],
    "overlapping rows of a stream": ["concat", "overlap"],
    "a follower's own windows": ["offset", "split"],
    "a follower's own window beside a cut": ["offset", "keep_"],
    "partial windows of a follower": ["offset", "partial"],
    "the longest in each bucket": ["'bucket'"],
    "a budget and the longest in each batch": ["'length': 'batch'", "max_elements"],
    "a budget and a size": ["max_elements", "'size'"],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mix", RARE)
def test_a_mix_that_chance_seldom_draws(mix, seed):
    check_unpad(*padded(*random_case(seed, counts=(6,), longest=(9, 20), having=RARE[mix])))


@pytest.mark.parametrize("seed", range(100, 112))
def test_the_resolved_policy_gives_the_same_arrays(seed):
    padded(*random_case(seed, counts=(3, 12)))
    check_resolved_policy()


@pytest.mark.parametrize("seed", range(200, 208))
def test_an_unpadded_folder_needs_no_policy(seed):
    check_padded_again(check_unpad(*padded(*random_case(seed, counts=(3, 12)))))
