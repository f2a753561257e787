"""
Classifying nodes from a few labels
===================================

Each node has a class, and features that hint at it through a lot of noise. Only three nodes of each
class are labelled. The classifier combines the labels, the features and the edges, and it gives a
probability for each answer.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)
points = rng.random((2000, 2))
kind = np.argmin([np.hypot(*(points - centre).T) for centre in rng.random((4, 2))], axis=0)
truth = np.array(["oak", "elm", "ash", "fir"])[kind]
A = gs.graphs.knn(points, k=8)
X = 0.4 * rng.standard_normal((4, 12))[kind] + rng.standard_normal((2000, 12))

given = np.concatenate([rng.choice(np.flatnonzero(kind == k), 3, False) for k in range(4)])
labels = {node: truth[node] for node in given.tolist()}

model = gs.nn.NodeClassifier(rng=0).fit(A, X, labels)
predicted, confidence = model.predict(), model.predict_proba().max(axis=1)
accuracy = np.delete(predicted == truth, given).mean()

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
gs.plot.signal(A, truth, points, ax=left, marked=given)
gs.plot.signal(A, predicted, points, ax=middle, marked=given)
gs.plot.signal(A, confidence, points, ax=right, marked=given)
left.set_title("The truth, with the labels ringed")
middle.set_title(f"Predicted: {accuracy:.0%} right")
right.set_title("The probability of each answer")
plt.show()
