import pytest

from spinn_keras import SpinnRegressor, stability_selection
from spinn_tuning import RaySearch


@pytest.fixture
def fit(quick, signal):
    cheap = {"strength": 0.5, "concavity": 0, "cv": 2, "n_restarts": 1}
    return SpinnRegressor(**quick | cheap).fit(*signal)


def frequencies(fit, signal, search, n_subsamples=4):
    fit.set_params(search=search)
    return stability_selection(fit, *signal, n_subsamples=n_subsamples, max_false=3).frequencies


def test_trials_give_the_frequencies_of_threads_whatever_limits_the_search(
    fit, signal, without_ray
):
    search = RaySearch(method="random", scheduler="asha", n_trials=1, time_budget=0)
    assert frequencies(fit, signal, search).equals(frequencies(fit, signal, None))
    assert len(without_ray) == 4


def test_it_resumes_and_shares_a_folder_with_the_fit(fit, signal, without_ray, tmp_path):
    search = RaySearch(storage_path=tmp_path / "trials")
    first = frequencies(fit, signal, search)
    (journal,) = tmp_path.glob("trials/stability-*/journal.jsonl")
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:3]))
    fit.fit(*signal)

    without_ray.clear()
    assert frequencies(fit, signal, search).equals(first)
    assert len(without_ray) == 1
    frequencies(fit, signal, search, n_subsamples=2)
    fit.fit(*signal)
    assert len(without_ray) == 3


def test_a_folder_of_other_files_is_refused(fit, signal, without_ray, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(FileExistsError, match="not a search folder"):
        frequencies(fit, signal, RaySearch(storage_path=tmp_path))
