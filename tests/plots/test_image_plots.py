import numpy as np
import pytest

from wellposed.plots.images import class_precisions, confusion_matrix


def test_rows_are_true_classes_and_names_stay_text():
    ax = confusion_matrix([[3, 1], [0, 0]], ["$\\oops$", "b"])
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(ax.images[0].get_array(), [[0.75, 0.25], [0, 0]])
    assert [(t.get_position(), t.get_text()) for t in ax.texts] == [((0, 0), "3"), ((1, 0), "1")]
    assert ax.get_title() == "Accuracy 75.0%"
    with pytest.raises(ValueError, match="3 by 3"):
        confusion_matrix(np.eye(2), "abc")


def test_many_classes_drop_the_counts():
    assert not confusion_matrix(np.eye(200), range(200)).texts


def test_a_class_without_positives_says_so():
    ax = class_precisions([0.5, np.nan], ["a", "b"])
    assert [text.get_text() for text in ax.texts] == ["50.0%", "no positives"]
