"""`paralearn demo`."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import paralearn as plr


def run() -> None:
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, random_state=0, stratify=labels)

    trees = plr.learners.trees(64, 16)
    rule = plr.Backprop(step=0.003, error="softmax", optimizer="adam")
    hidden = plr.para.dense(16, 32) >> plr.para.activation("relu", plr.R(32))
    learner = trees >> rule(hidden >> plr.para.dense(32, 10)).named("network")
    print(f"Training on {len(x):,} handwritten digits: trees >> network")
    print("The trees never see a label. They learn from the inputs that the network asks for.")

    model = plr.Model(learner).fit(x, y, epochs=20, batch_size=64)
    accuracy = np.mean(model.predict(x_test).argmax(axis=1) == y_test)
    print(f"Test accuracy: {accuracy:.1%} on {len(x_test)} digits")
