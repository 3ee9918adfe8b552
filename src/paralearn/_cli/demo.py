"""`paralearn demo`."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import paralearn as plr


def run() -> None:
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, random_state=0, stratify=labels)

    rule = plr.Backprop(step=0.003, error="softmax", optimizer="adam")
    features = rule(plr.para.dense(64, 128) >> plr.para.activation("relu", plr.R(128)))
    head = rule(plr.para.dense(128, 10))
    learner = features.named("features") >> head.named("head")
    print(f"Training on {len(x):,} handwritten digits: {' >> '.join(learner.parts)}")

    model = plr.Model(learner).fit(x, y, epochs=40)
    accuracy = np.mean(model.predict(x_test).argmax(axis=1) == y_test)
    print(f"Test accuracy: {accuracy:.1%} on {len(x_test)} digits")
