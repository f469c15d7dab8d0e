"""The survey: ordinary calls of every op in the registry, drawn at random from a seed.

operands.py     the element types, shapes and layouts that are drawn
recipes.py      a Call, and the table that has a recipe for each op
elementwise.py  the recipes of elementwise ops, casts, losses, optimisers and random numbers
axes.py         those of ops that work along axes: reductions, scans, sorts, indexing and building
indexing.py     those of searches, unique, quantile, repeats and scatter_reduce
layers.py       those of products, convolutions, norms, attention and distances
products.py     those of einsum and grouped_matmul
linalg.py       those of the factorisations and solvers
fourier.py      those of the Fourier and Hadamard transforms
sequences.py    those of lstm, gru, causal_conv and gated_delta
special.py      those of the special functions and of random integers
vision.py       those of resizing, sampling at points and nms
cases.py        makes the contenders and the judge of a Call
sample.py       draws the rows
page.py         writes docs/survey.md and its chart
"""
