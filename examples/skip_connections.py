"""A randomly wired graph of 1,000 neurons learns scikit-learn's digits.

python examples/skip_connections.py
"""

import sys

import networkx as nx
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import paralearn as plr

PIXELS, FAN_IN, TARGET = 64, 8, 0.95


def random_graph(neurons):
    """Each neuron reads eight of the pixels and neurons before it; each class reads a tenth."""
    rng = np.random.default_rng(0)
    graph, size = nx.DiGraph(), PIXELS + neurons
    for target in range(PIXELS, size):
        graph.add_edges_from((source, target) for source in rng.choice(target, FAN_IN, False))
    classes = range(size, size + 10)
    for target in classes:
        sources = PIXELS + rng.choice(neurons, neurons // 10, False)
        graph.add_edges_from((source, target) for source in sources)
    idag = plr.IDAG.from_networkx(graph, range(PIXELS), classes, linear=classes)
    return idag, nx.dag_longest_path_length(graph)


def run(neurons=1000, epochs=30):
    """The graph, its depth, and its test accuracy beside a linear model's."""
    X, y = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(X / 8 - 1, y, stratify=y, random_state=0)
    graph, depth = random_graph(neurons)
    step = plr.schedules.Cosine(0.01, epochs * -(-len(x) // 32))
    rule = plr.Backprop(step, "softmax", optimizer="adam")
    model = plr.Model(rule(plr.Implementation("tanh")(graph))).fit(x, y, epochs)
    accuracy = np.mean(model.predict(x_test).argmax(axis=1) == y_test)
    return graph, depth, accuracy, LogisticRegression(max_iter=500).fit(x, y).score(x_test, y_test)


def main():
    graph, depth, accuracy, baseline = run()
    print(f"{graph}, {depth} neurons deep")
    print(f"random graph         {accuracy:.1%} (target: {TARGET:.0%})")
    print(f"logistic regression  {baseline:.1%}")
    sys.exit(int(accuracy < TARGET))


if __name__ == "__main__":
    main()
