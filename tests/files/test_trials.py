import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV

import wellposed as wp


def study(**changes):
    columns = {
        "number": range(4),
        "value": [3.0, np.nan, 1.0, 2.0],
        "datetime_start": pd.date_range("2024-01-01", periods=4),
        "duration": pd.to_timedelta([1, 2, 3, 4], unit="s"),
        "params_lr": [0.1, np.nan, 0.001, 1],
        "params_depth": [2, 3, 4, 5],
        "params_loss": "hinge",
        "user_attrs_size": [5, 6, 7, 8],
        "state": ["COMPLETE", "FAIL", "COMPLETE", "PRUNED"],
    }
    return pd.DataFrame(columns | changes)


@pytest.fixture(params=["frame", "file"])
def read(request, tmp_path):
    def from_file(table, *target, **options):
        pd.DataFrame(table).to_csv(tmp_path / "t.csv")
        return wp.read_trials(tmp_path / "t.csv", *target, **options)

    return wp.read_trials if request.param == "frame" else from_file


def test_of_a_study_only_the_parameters_of_finished_trials_are_inputs(read):
    with pytest.warns(UserWarning, match="left out 2 of 4 trials"):
        t = read(study(), log=["lr"], maximize=True)
    assert t.X.to_dict("list") == {"log10(params_lr)": [-1, -3], "params_depth": [2, 4]}
    assert (t.f.tolist(), t.target, t.failed) == ([-3, -1], "-value", 2)


@pytest.mark.filterwarnings("ignore")
def test_a_grid_search_is_maximized_and_loses_its_failed_fits(read):
    grid = {"alpha": [-1, 0.1, 10], "l1_ratio": [0.2, 0.9]}
    search = GridSearchCV(ElasticNet(), grid, cv=2).fit(*make_regression(20, 3, random_state=0))
    t = read(search.cv_results_)
    assert (list(t.X), t.failed) == (["param_alpha", "param_l1_ratio"], 2)
    assert t.X.iloc[t.f.argmin()].tolist() == list(search.best_params_.values())
    assert read(search.cv_results_, "rank_test_score").f.min() == 1


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"params_loss": ["a", "a", "b", "b"]}, {}, "'params_loss' is categorical.*'a'"),
        ({"params_depth": [2, 3, None, 5]}, {}, "'params_depth' has no value in 1 rows"),
        ({"params_depth": [0, 1, 2, 3]}, {"log": "depth"}, "no logarithm"),
        ({}, {"log": ["number"]}, "is no input"),
        ({}, {"inputs": ["width"]}, "no column 'width'"),
        ({"state": "RUNNING"}, {}, "none of the 4 trials finished"),
    ],
)
def test_what_cannot_be_drawn_is_refused(read, changes, options, message):
    with pytest.raises(ValueError, match=message):
        read(study(**changes), **options)


def test_a_flag_column_under_another_name_is_pointed_out(read):
    with pytest.warns(UserWarning, match="rename it 'minimum'"):
        read({"x": [1, 2, 3], "f": [1, 0, 1], "is_min": [0, 1, 0]})


def test_lme_does_not_take_a_whole_study_for_its_inputs():
    with pytest.raises(ValueError, match="read_trials"):
        wp.LME().fit(study().drop(columns="value"), [1, 2, 3, 4])
