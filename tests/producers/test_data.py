import gzip
import hashlib
import pickle
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from latelearn.errors import DataError, SettingsError
from latelearn_producers.data import open_data, resolve_base_features
from latelearn_producers.datasets import convert, library, upstream
from latelearn_producers.datasets.catalogue import BENCHMARKS, Benchmark
from latelearn_producers.datasets.upstream import Upstream
from latelearn_producers.settings import Reading

PUBLISHED = b"0.5,2,1\n1.5,3,2\n"
PINNED = Upstream("a/b/c", "1CHT.txt", hashlib.sha256(PUBLISHED).hexdigest())


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A server on loopback that publishes a small `1cht`. Gives that file."""
    file = tmp_path / "host/a/b/c/1CHT.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(PUBLISHED)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(upstream, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(library, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.setitem(BENCHMARKS, "1cht", Benchmark(2, convert.label_last, [PINNED]))
        yield file
        server.shutdown()


def assert_is_published(source):
    values, labels = source.to_matrix()
    assert (source.names, values.tolist(), labels) == (("x1", "x2"), [[0.5, 2], [1.5, 3]], [0, 1])


def test_a_benchmark_is_downloaded_once_with_progress(host, capsys):
    assert_is_published(open_data("1CHT"))
    printed = capsys.readouterr()
    assert "Downloading 1CHT.txt" in printed.err
    assert not printed.out
    host.unlink()
    assert_is_published(open_data("1cht"))


def test_a_download_with_another_hash_is_refused_and_not_kept(host, tmp_path):
    host.write_bytes(b"1,2,3\n")
    with pytest.raises(DataError, match="not the hash"):
        open_data("1cht")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_says_how_to_go_on(host):
    host.unlink()
    with pytest.raises(DataError, match=r"HTTP 404.*--data-dir"):
        open_data("1cht")


def test_a_damaged_cache_is_named(host, tmp_path):
    open_data("1cht")
    next((tmp_path / "cache").rglob("*.npz")).write_bytes(b"PK\3\4")
    with pytest.raises(DataError, match="damaged: delete it"):
        open_data("1cht")


def test_a_file_without_a_sha256_is_checked_by_its_git_hash(host, monkeypatch):
    def pin(blob):
        file = PINNED._replace(sha256=None, git_blob=blob)
        monkeypatch.setitem(BENCHMARKS, "1cht", Benchmark(None, convert.label_last, [file]))

    pin("a28af843")
    with pytest.raises(DataError, match="not the hash"):
        open_data("1cht")
    pin("a28af8435a1aff800dc04db28bd46f6e4ffe8ee6")  # from `git hash-object`
    assert_is_published(open_data("1cht"))


def test_data_dir_may_hold_the_published_file_and_nothing_is_downloaded(host, tmp_path):
    assert_is_published(open_data("1cht", Reading(data_dir=host.parent)))
    with pytest.raises(DataError, match=r"neither 1cht\.csv\.gz nor 1CHT\.txt"):
        open_data("1cht", Reading(data_dir=tmp_path))


@pytest.mark.parametrize(
    "name", ["1cht", "italy_power_demand", "german", "svmguide3", "diabetes_us"]
)
def test_published_files_convert_to_the_prepared_rows(data_dir, name):
    prepared, converted = (
        open_data(name, Reading(data_dir=d)) for d in (data_dir, data_dir / "raw")
    )
    assert (converted.names, converted.size) == (prepared.names, prepared.size)
    np.testing.assert_equal(converted.to_matrix(), prepared.to_matrix())


def test_a_one_hot_matlab_matrix_gives_the_marked_column_as_class(tmp_path):
    savemat(tmp_path / "a.mat", {"I": 1, "data": [[0.25, 0, 1], [0.5, 1, 0]]})
    names, values, labels = convert.one_hot_matlab([tmp_path / "a.mat"])
    assert (names, values.tolist(), labels.tolist()) == (("x1",), [[0.25], [0.5]], [1, 0])


def test_mnist_becomes_whole_pixels_and_may_hold_only_arrays(tmp_path):
    file = tmp_path / "mnist.pkl.gz"
    parts = [(np.float32([[digit, 255]]) / 256, np.array([digit])) for digit in (1, 0)]
    file.write_bytes(gzip.compress(pickle.dumps(parts, 3)))
    names, values, labels = convert.mnist([file])
    assert (names, values.tolist(), labels.tolist()) == (["p0", "p1"], [[1, 255], [0, 255]], [1, 0])
    file.write_bytes(gzip.compress(pickle.dumps(print)))
    with pytest.raises(DataError, match="only arrays"):
        convert.mnist([file])


def test_permuted_mnist_has_three_equal_parts_with_their_own_seeded_orders(tmp_path):
    pixels = list(range(12))
    row = ",".join(map(str, pixels))
    header = ",".join(f"p{pixel}" for pixel in pixels)
    (tmp_path / "mnist.csv").write_text(f"{header},label\n" + f"{row},1\n" * 9000)

    def rows(seed):
        return open_data("permuted-mnist", Reading(data_dir=tmp_path), seed).to_matrix()[0]

    values = rows(0)
    assert (np.flatnonzero(np.diff(values, axis=0).any(axis=1)) + 1).tolist() == [3000, 6000]
    assert (np.sort(values) == pixels).all()
    assert np.array_equal(values, rows(0))
    assert not np.array_equal(values, rows(1))


@pytest.mark.parametrize("name", ["synthetic-sea", "synthetic_hyperplane"])
def test_a_generator_is_seeded_and_a_longer_one_begins_alike(name):
    values, labels = open_data(name).to_matrix()
    longer, longer_labels = open_data(name).resized(60_000).to_matrix()
    assert (len(values), len(longer)) == (50_000, 60_000)
    np.testing.assert_equal((longer[:50_000], longer_labels[:50_000]), (values, labels))
    assert not np.array_equal(open_data(name, seed=1).to_matrix()[0], values)


def test_sea_has_four_thresholds_and_a_tenth_of_noise():
    values, labels = open_data("synthetic-sea").to_matrix()
    agrees = (values[:, :2].sum(axis=1) <= np.repeat([8, 9, 7, 9.5], 12_500)) == labels
    np.testing.assert_allclose(agrees.reshape(4, -1).mean(axis=1), 0.9, atol=0.01)


def test_a_plane_fitted_to_the_start_of_hyperplane_fails_at_its_end():
    values, labels = open_data("synthetic-hyperplane").to_matrix()
    normal = (values[:2000] - 0.5).T @ (np.array(labels[:2000]) - 0.5)
    agrees = ((values - 0.5) @ normal > 0) == labels
    assert agrees[2000:4000].mean() > 0.88
    assert agrees[-2000:].mean() < 0.6


@pytest.mark.parametrize(
    ("data", "message"),
    [("electricty", "did you mean electricity"), (".", "a folder"), ("x" * 5000, "no file")],
    ids=["misspelt", "folder", "long"],
)
def test_unknown_data_is_explained(data, message):
    with pytest.raises(DataError, match=message):
        open_data(data)


def test_column_flags_are_refused_for_built_in_data():
    with pytest.raises(SettingsError, match="--ignore is for files"):
        open_data("synthetic-sea", Reading(ignore=("x3",)))


def test_base_features_are_names_or_a_number_of_leading_columns(opened):
    source = opened("zeta,label,alpha,beta\n1,2,3,4\n")
    assert resolve_base_features(source, ["2"]) == ("zeta", "alpha")
    assert resolve_base_features(source, ["beta"]) == ("beta",)
    assert resolve_base_features(source, []) == ()
    with pytest.raises(SettingsError, match="did you mean 'alpha'"):
        resolve_base_features(source, ["alpa"])
    with pytest.raises(SettingsError, match="more than the 3 features"):
        resolve_base_features(source, ["4"])


def test_a_base_feature_may_be_unknown_where_rows_bring_their_own_names(opened):
    source = opened('{"a": 1, "label": 0}', "a.jsonl")
    assert resolve_base_features(source, ["later"]) == ("later",)


def test_to_matrix_marks_absent_values_and_refuses_text(opened):
    source = opened('{"b": 1, "label": 0}\n{"a": 2, "label": 1}', "a.jsonl")
    np.testing.assert_equal(source.to_matrix(), ([[1, np.nan], [np.nan, 2]], [0, 1]))
    with pytest.raises(DataError, match="'a' is not a column of numbers"):
        opened("a,label\nred,0\n").to_matrix()
