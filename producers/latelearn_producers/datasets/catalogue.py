"""Where each benchmark is published. docs/data.md credits their authors."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from latelearn_producers.datasets import convert
from latelearn_producers.datasets.upstream import Upstream

_LOSING = "vlosing/driftDatasets/01d08dec716870a36ea793e26e7e896ba921fe5d"
_PARSNET = "ContinualAL/ParsNet/6fa78004cfb25643c6e71694fecde9dac968d5b7"
_NIELSEN = "mnielsen/neural-networks-and-deep-learning/72db53d750f571bef8804de4a52224e44dcab3a1"
_SCARGC = "ATISLabs/SCARGC.jl/84368f3bd275ad86efcbf3f7ba2bd97e1aab2c8d"
_AUX_NET = "Rohit102497/Aux-Net/0baffc2c3e27956c847ece9d22d32e1e3ff73f3b"
_AUX_DROP = "Rohit102497/Aux-Drop/5eba1681775bbd2a308e3bf197a03593bc89ac1e"
_REVIEW = "Rohit102497/HaphazardInputsReview/141c00d9b997d8da548713ca53c024a62b647709"
_DIABETES = "swatia600/MyDiabetesCare/d350d3a73013880bc3e30cff60acc783292cab32"


class Benchmark(NamedTuple):
    size: int | None
    convert: Callable[[list[Path]], convert.Matrix]
    files: list[Upstream]


BENCHMARKS = {
    "electricity": Benchmark(
        45_312,
        convert.electricity,
        [
            Upstream(
                _LOSING,
                "realWorld/Elec2/elec2_data.dat",
                "f96f3b096a5318c1dab465f9c64b50824f751d651a13b864137cfefac6a6bef2",
            ),
            Upstream(
                _LOSING,
                "realWorld/Elec2/elec2_label.dat",
                "769805ed2f942698b72bb6398d1f685ddd2c8b01213334658df709466890c154",
            ),
        ],
    ),
    "sea": Benchmark(
        100_000,
        convert.one_hot_matlab,
        [
            Upstream(
                _PARSNET,
                "dataset/sea.mat",
                "45f53c92187c8bac95d045870c8298fdc427cbe94f7a0d0f19dafa7fc34f3fa1",
            )
        ],
    ),
    "hyperplane": Benchmark(
        120_000,
        convert.one_hot_matlab,
        [
            Upstream(
                _PARSNET,
                "dataset/hyperplane.mat",
                "69941c9efea59231826811aa4719a7fc33a6ea024681756e0886d468d6390235",
            )
        ],
    ),
    "mnist": Benchmark(
        70_000,
        convert.mnist,
        [
            Upstream(
                _NIELSEN,
                "data/mnist.pkl.gz",
                "f11bb9e41d6c1b6c124aa38fd605497bdcfe2ee08cf7c2bb5a41ab5d759e1416",
            )
        ],
    ),
    "1cht": Benchmark(
        16_000,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/1CHT.txt",
                "d45be2b78cf3e46245f4878fa05d49e124ee48ff4e3990b2fd0d8f8e78f93507",
            )
        ],
    ),
    "2cht": Benchmark(
        16_000,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/2CHT.txt",
                "e76ed887b84b1679164a0c8cabbd8761636d878ba98a73be13d11633bb20d617",
            )
        ],
    ),
    "1csurr": Benchmark(
        55_283,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/1CSurr.txt",
                "e8dcbc79d8f220a52ca42de2eeeaade6fa5dcf4ffbe3b5d1ea1d565092d199c5",
            )
        ],
    ),
    "4cre-v2": Benchmark(
        183_000,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/4CRE-V2.txt",
                "cea60d285d6b8718a96130b9c26d736bd9cf85da69048db745aa92ca78e8b695",
            )
        ],
    ),
    "gears-2c-2d": Benchmark(
        200_000,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/GEARS_2C_2D.txt",
                "d0cabc8857b6bbc49dcc9f9b6e85aa4665f13b1a958e0d728280d426c28ae7d3",
            )
        ],
    ),
    "mg-2c-2d": Benchmark(
        200_000,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/MG_2C_2D.txt",
                "2a4d93a516c4eb0a5eb93266f5d6b253d9cb457dcce35dac255a3a6b898a9630",
            )
        ],
    ),
    # Its sha256 is not on record, and nor is its length.
    "ug-2c-5d": Benchmark(
        None,
        convert.label_last,
        [
            Upstream(
                _SCARGC,
                "src/datasets/synthetic/UG_2C_5D.txt",
                None,
                git_blob="09d6fe02554a0797e4810773eab992f80e11ea88",
            )
        ],
    ),
    "noaa": Benchmark(
        18_159,
        convert.labels_apart,
        [
            Upstream(
                _LOSING,
                "realWorld/weather/NEweather_data.csv",
                "e38ef95890ec0df3daee0493e92e59c38ae1c27cd01c4805367f189d52dfeed9",
            ),
            Upstream(
                _LOSING,
                "realWorld/weather/NEweather_class.csv",
                "90f39b754a9c95fc34047beb41752ebeb6fa1cde4e2d03fad3d3c5a46aee360f",
            ),
        ],
    ),
    "italy-power-demand": Benchmark(
        1_096,
        convert.label_first,
        [
            Upstream(
                _AUX_NET,
                "data/ipd/ItalyPowerDemand_TRAIN.txt",
                "63bf02d6a32e78729dd2e65e80f7f64bec7a20f9a78e0e2e05f0c8805596bccb",
            ),
            Upstream(
                _AUX_NET,
                "data/ipd/ItalyPowerDemand_TEST.txt",
                "ccc6c47d996069ff8c4144d91456abfcee21aadd15f59e7088849e4faa0dbb46",
            ),
        ],
    ),
    "german": Benchmark(
        1_000,
        convert.label_last,
        [
            Upstream(
                _AUX_DROP,
                "Code/Datasets/german/german.data-numeric",
                "2752b044394958ab6dd193a0b56ca0f0b3a2d8bc7cb8c008e35a5e84bbec02f8",
            )
        ],
    ),
    "svmguide3": Benchmark(
        1_243,
        convert.libsvm,
        [
            Upstream(
                _REVIEW,
                "Data/svmguide3/svmguide3.txt",
                "ada17021fdf508bcaac7b7adea825886478f915935eccb24470f22c806dc4508",
            )
        ],
    ),
    "magic04": Benchmark(
        19_020,
        convert.magic04,
        [
            Upstream(
                _AUX_DROP,
                "Code/Datasets/magic04/magic04.data",
                "e9314b7ebd4b4b59a3b3d65f7316663963777b16a46786877651dbbaa640b36a",
            )
        ],
    ),
    "a8a": Benchmark(
        32_561,
        convert.libsvm,
        [
            Upstream(
                _AUX_DROP,
                "Code/Datasets/a8a/a8a.txt",
                "50f12f0fd0561db76e25096a909c663d841a08600744f71c3b7095db5b56f5ed",
            )
        ],
    ),
    "diabetes-us": Benchmark(
        101_766,
        convert.diabetes,
        [
            Upstream(
                _DIABETES,
                "data/dataset_diabetes.zip",
                "2cc570fc34b09ba1169d94b68c27ce3802dce7dc4ab6082bed833a6c195507a5",
            )
        ],
    ),
}
