"""Models as a user would write them."""

from river import compose, linear_model, naive_bayes, preprocessing, tree
from torch import nn


def network(features, classes, width=16):
    return nn.Sequential(
        nn.Linear(features, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, classes)
    )


def lazy_network(features=1, classes=2):
    return nn.LazyLinear(classes)


def fixed_network():
    return nn.Linear(3, 2)


def five_outputs(features, classes):
    return nn.Linear(features, 5)


def not_a_model():
    return {}


def failing():
    raise KeyError("weights")


def bayes():
    return compose.SelectType(float) | naive_bayes.GaussianNB()


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def linear():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.05)


def with_a_lambda():
    return compose.FuncTransformer(lambda x: x) | tree.HoeffdingTreeClassifier()


class Recorder:
    """Answers with the latest label, and gives no probabilities."""

    def __init__(self, seed=None):
        self.seed, self.learnt = seed, []

    def learn_one(self, x, y):
        self.learnt.append((x, y))

    def predict_proba_one(self, x):
        raise NotImplementedError

    def predict_one(self, x):
        return self.learnt[-1][1]
