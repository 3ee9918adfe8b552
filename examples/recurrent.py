"""Recurrent networks forecast next year's sunspots, beside persistence and an autoregression.

    python examples/recurrent.py

Every model is fitted to 1700-1920, and forecasts each of 1921-2008 from the years before it. The
yearly numbers are the US National Geophysical Data Center's, as statsmodels ships them.
"""

import sys

import numpy as np
from statsmodels.datasets import sunspots

import paralearn as plr
from paralearn import R, para

LAST_TRAINING_YEAR, STATE, LAGS = 1920, 8, 9


def network(cell, past, series, epochs):
    """The forecast of each of `series[1:]`, after training on stretches of `past`."""
    rng = np.random.default_rng(0)
    starts = rng.integers(len(past) - 20, size=256)
    stretches = [past[start : start + rng.integers(20, 61)] for start in starts]
    body = cell(1, STATE) >> para.dense(STATE, 1) @ plr.identity(R(STATE))
    rule = plr.Backprop(plr.schedules.Cosine(0.02, 8 * epochs), optimizer="adamw")
    model = plr.Model(rule(para.delayed_trace(body, R(STATE), truncate=30)))
    model.fit([s[:-1] for s in stretches], [s[1:] for s in stretches], epochs)
    return model.predict([series[:-1]])[0][:, 0]


def autoregression(past, series):
    def lagged(values):
        windows = np.lib.stride_tricks.sliding_window_view(values[:-1], LAGS)
        return np.column_stack([windows, np.ones(len(windows))])

    return lagged(series) @ np.linalg.lstsq(lagged(past), past[LAGS:])[0]


def run(epochs=20, cells=("gru", "elman")):
    """Each forecast's root mean square error on the later years, in sunspots."""
    data = sunspots.load_pandas().data
    counts, later = data["SUNACTIVITY"].to_numpy(), int((data["YEAR"] > LAST_TRAINING_YEAR).sum())
    roots = np.sqrt(counts)
    mean, spread = roots[:-later].mean(), roots[:-later].std()
    series = (roots - mean) / spread
    past = series[:-later]
    forecasts = {name: network(getattr(para, name), past, series, epochs) for name in cells}
    forecasts |= {"autoregression": autoregression(past, series), "persistence": series[:-1]}
    return {
        name: np.sqrt(np.mean(((found[-later:] * spread + mean) ** 2 - counts[-later:]) ** 2))
        for name, found in forecasts.items()
    }


def main():
    errors = run()
    print("root mean square error, 1921-2008")
    for name, error in errors.items():
        print(f"  {name:15} {error:.1f}")
    sys.exit(int(max(errors["gru"], errors["elman"]) >= errors["persistence"]))


if __name__ == "__main__":
    main()
