"""What says nothing about the classes leaves the predictions essentially as they were, under each row's own id."""

import numpy as np
import pytest

from tests.sites import adapted, agreement, fitted, saved, sites


def reorder_rows(source, target, random):
    return [table.sample(frac=1, random_state=random) for table in (source, target)]


def reorder_columns(source, target, random):
    return [table.sample(frac=1, axis=1, random_state=random) for table in (source, target)]


def change_a_unit(source, target, random):
    column = random.choice(list("abcd"))
    factor = 10 ** random.uniform(-8, 8)
    offset = factor * random.choice([0, 273.15, 1e9])
    return [table.assign(**{column: factor * table[column] + offset}) for table in (source, target)]


def add_an_id(source, target, random):
    first = random.integers(10**6)
    return source.assign(serial=first + np.arange(240)), target.assign(serial=first + 240 + np.arange(150))


def add_a_clock(source, target, random):
    times = 1.7e9 + random.exponential(60, 390).cumsum()
    source, target = source.assign(logged=times[:240]), target.assign(logged=times[240:])
    return reorder_rows(source, target, random)


def add_a_constant(source, target, random):
    return [table.assign(setting=random.integers(1000)) for table in (source, target)]


def corrupt_a_cell(source, target, random):
    table = (source, target)[random.integers(2)]
    table.iloc[random.integers(150), random.integers(4)] = random.choice([-1, 1]) * 10 ** random.uniform(1, 12)
    return source, target


CHANGES = [reorder_rows, reorder_columns, change_a_unit, add_an_id, add_a_clock, add_a_constant, corrupt_a_cell]


@pytest.mark.filterwarnings("ignore:.*wild values")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("run", [adapted, fitted])
def test_changes_that_say_nothing(run, seed):
    source, target = sites(seed)
    target["id"] = [f"s{number}" for number in range(len(target))]
    before = run(source, target).set_index("id").label
    assert agreement(before, target.label) > 0.9
    for change in CHANGES:
        changed_source, changed_target = change(source.copy(), target.copy(), np.random.default_rng(seed))
        after = run(saved(changed_source, "source.csv"), saved(changed_target, "target.csv"))
        assert after.id.tolist() == changed_target.id.tolist(), change.__name__
        assert agreement(after.label, before[after.id]) >= 0.97, change.__name__
