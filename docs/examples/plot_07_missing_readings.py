"""
Filling in missing sensor readings
==================================

A missing reading can be guessed from the same sensor at other times, or from other sensors at the
same time. The product of a graph of sensors and a path of times does both at once. It helps most
in a long outage, where time alone can only draw a straight line.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)
places, hours = rng.random((60, 2)), np.arange(120)
truth = 15 + 5 * np.sin(2 * np.pi * hours / 24 + 2 * places[:, :1]) + 2 * places[:, 1:]
known = rng.random(truth.shape) > 0.3  # sensors × hours
known[0, 40:80] = False  # one sensor is down for 40 hours
readings = np.where(known, truth + 0.2 * rng.standard_normal(truth.shape), np.nan)

sensors = gs.graphs.knn(places, k=5)
L = gs.laplacian(gs.graphs.product(sensors, gs.graphs.path(len(hours))))
filled = gs.interpolate(L, readings.ravel(), known.ravel()).reshape(truth.shape)
along_time = np.interp(hours, hours[known[0]], readings[0, known[0]])

figure, (left, right) = plt.subplots(
    1, 2, figsize=(13, 3.8), width_ratios=[1, 2], layout="constrained"
)
gs.plot.signal(sensors, filled[:, 60], places, ax=left, marked=~known[:, 60], label="°C")
left.set_title("Hour 60, with guesses ringed")
right.plot(hours, truth[0], color="0.8", lw=5, label="truth")
right.plot(hours, along_time, "--", label="along time alone")
right.plot(hours, filled[0], label="on the product graph")
right.plot(hours, readings[0], "k.", label="readings")
right.set(xlabel="hour", ylabel="°C at the sensor that was down")
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
plt.show()
