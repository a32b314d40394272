"""A `SparseTable` gives what the DataFrame of its values gives, and is never made dense."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.model_selection import train_test_split

from spinn_keras import SpinnClassifier, analyse, read_data
from spinn_keras._utils.frames import as_dense
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
IDS, GENES = [f"c{i}" for i in range(120)], [f"g{j}" for j in range(30)]
COUNTS = RNG.poisson(3, (120, 30)) * (RNG.random((120, 30)) < 0.15)
COUNTS[:, 4] = RNG.poisson(2, 120)
VALUES = pd.DataFrame(COUNTS, IDS, GENES, float)
VALUES.iloc[3, 7] = np.nan
OBS = pd.DataFrame({"site": RNG.choice(["x", "y"], 120), "age": RNG.normal(50, 9, 120)}, IDS)
OBS["status"] = np.where(COUNTS[:, 4] + RNG.normal(0, 0.5, 120) > 2, "ill", "well")
QUICK = {"hidden_units": (), "concavity": 0, "shrinkage": 0, "cv": 2, "random_state": 0}


def write(name="data.h5ad", values=VALUES, form=csr_matrix):
    with pd.option_context("future.infer_string", False):
        obs, var = OBS.loc[values.index].astype({"site": object, "status": object}), values.T[[]]
        obs.index, var.index = obs.index.astype(object), var.index.astype(object)
        anndata.AnnData(form(values.to_numpy(np.float32)), obs, var).write_h5ad(name)
    return name


def both(form=csr_matrix):
    """The same table from a sparse and from a dense matrix."""
    given = {"label_columns": ["site", "age"], "text": "status"}
    return [read_data(write(form=each), **given) for each in (form, np.asarray)]


@pytest.fixture
def never_dense(monkeypatch):
    to_dense = SparseTable.to_dense

    def of_a_part(table):
        assert table.is_stored.sum() < len(GENES) or len(table) <= 12
        return to_dense(table)

    monkeypatch.setattr(SparseTable, "to_dense", of_a_part)
    monkeypatch.delattr(SparseTable, "to_pandas")


@pytest.mark.parametrize("form", [csr_matrix, csc_matrix])
@pytest.mark.parametrize(
    "step",
    [
        lambda X: X,
        lambda X: X[["age", "g7", "site", "g2"]],
        lambda X: X[X["age"] > 50],
        lambda X: X.loc[["c9", "c3"], "g5":"age"],
        lambda X: X.iloc[::-2, 1:].iloc[5:9, [30, 0]],
        lambda X: X.drop(columns=["g1", "site"]).rename(columns={"g2": "two"}),
        lambda X: X[:5],
        lambda X: X["c3":"c9"],
        lambda X: X.set_axis(X.index + "x", axis="index").take([4, 1], axis="index"),
        lambda X: X.reindex(["c5", "unknown", "c1"]),
        lambda X: X.loc["c3"].to_frame(),
        lambda X: X.count().to_frame(),
        lambda X: X.pop("g7").to_frame().join(X["g8"]).assign(n_left=X.shape[1]),
        lambda X: pickle.loads(pickle.dumps(train_test_split(X, random_state=0)[1])),
    ],
)
def test_a_selection_is_that_of_pandas(form, step):
    found, expected = map(step, both(form))
    pd.testing.assert_frame_equal(as_dense(found), expected)


def test_it_converts_and_a_copy_is_its_own():
    table, frame = (each.drop(columns=["site", "status"]) for each in both())
    for each in (table, frame):
        each.copy()["g0"] = 7.0
        each.insert(2, "twice", 2 * each["g4"])
    np.testing.assert_array_equal(table.to_scipy().toarray(), frame)
    np.testing.assert_array_equal(table.to_pandas(), frame)
    assert table.to_pandas().dtypes.tolist() == table.dtypes.tolist()
    with pytest.raises(AttributeError, match="to_pandas"):
        table.describe()


def test_a_refused_change_leaves_it_as_it_was():
    table, frame = both()
    with pytest.raises(ValueError, match="Length of values"):
        table["weight"] = [70, 80]
    with pytest.raises(ValueError, match="2 names for 33 columns"):
        table.columns = ["a", "b"]
    table.columns = frame.columns = [name.upper() for name in frame]
    pd.testing.assert_frame_equal(table.iloc[:, 1:].to_dense(), frame.iloc[:, 1:])


@pytest.mark.parametrize("form", [csr_matrix, csc_matrix])
def test_a_sample_of_gaps_is_left_out_and_one_of_zeros_only_on_request(form):
    values = VALUES.copy()
    values.loc["c5"], values.loc["c6"], values.loc["c7", :"g28"] = 0, np.nan, np.nan
    values.loc["c8"] = [np.nan] * 29 + [1]
    name = write(values=values, form=form)
    with pytest.warns(UserWarning, match="with no values: 'c6'[.]"):
        assert read_data(name).index.tolist() == [id for id in IDS if id != "c6"]
    found = read_data(name, drop_samples="c0", label_columns="age")
    assert found["age"].to_dict() == OBS.age.drop(["c0", "c6"]).to_dict()


def test_transform_converts_only_the_selected_columns(monkeypatch):
    table, frame = both()
    y, _ = table.pop("status"), frame.pop("status")
    fit, to_pandas = SpinnClassifier(keep="site", **QUICK).fit(table, y), SparseTable.to_pandas
    names, seen = fit.get_feature_names_out().tolist(), []
    monkeypatch.setattr(SparseTable, "to_pandas", lambda X: seen.extend(X) or to_pandas(X))
    found = fit.transform(table)
    assert seen == list(found) == names and len(names) < len(GENES)
    pd.testing.assert_frame_equal(found.astype(frame[names].dtypes), frame[names])
    with pytest.raises(ValueError, match="g0"):
        fit.transform(table.drop(columns="g0"))


def test_the_stored_matrix_is_not_copied():
    table = both()[0][GENES]
    assert np.shares_memory(table.to_scipy().data, table.to_scipy().data)
    assert table.to_scipy().dtype == np.float32


def test_names_and_categories_reach_the_fit_and_predict_matches_by_name(never_dense):
    table, frame = both()
    y, _ = table.pop("status"), frame.pop("status")
    found, expected = (SpinnClassifier(keep="site", **QUICK).fit(X, y) for X in (table, frame))
    assert found.get_feature_names_out().tolist() == expected.get_feature_names_out().tolist()
    assert "g4" in found.get_feature_names_out() and found.categories_ == expected.categories_
    chances = found.predict_proba(table.iloc[:, ::-1])
    np.testing.assert_allclose(chances, expected.predict_proba(frame), atol=1e-3)
    assert found.explain(table).index.tolist() == IDS
    with pytest.raises(ValueError, match="no column 'g4'"):
        found.predict(table.drop(columns="g4"))


def test_copies_among_the_test_rows_are_found(never_dense):
    table = both()[0]
    y, test = table.pop("status").to_numpy(), table.iloc[:40, ::-1].set_axis(range(40))
    with pytest.raises(ValueError, match="copies of training rows"):
        analyse(SpinnClassifier(**QUICK), table, y, test=(test, y[:40]))


def test_the_commands_keep_it_sparse(never_dense):
    OBS[["age"]].rename_axis("cell")[5:].to_csv("clinical.csv")
    flags = "--hidden-units 0 --concavity 0 --shrinkage 0 --cv 2 --nested 2 --target status"
    assert main(["fit", write(), "--labels", "clinical.csv", *flags.split(), "--out", "run"]) == 0
    assert pd.read_csv("run/features.csv").iloc[0, 0] == "g4"
    for name, values in (("a", VALUES), ("b", VALUES.iloc[:, ::-1])):
        new = write(f"{name}.h5ad", values)
        assert (
            main(["predict", "run", new, "--labels", "clinical.csv", "--out", f"{name}.csv"]) == 0
        )
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))
