"""Losses and optimisers."""

from graph import maps

from tensorops import ops

from .common import unsqueeze


@maps("SoftmaxCrossEntropyLoss")
def cross_entropy(x, target, weight=None, *, reduction, ignore_index=-100):
    loss = ops.cross_entropy(x, target, weight, reduction=reduction, ignore_index=ignore_index)
    return loss, ops.log_softmax(x, axis=1)


@maps("NegativeLogLikelihoodLoss")
def negative_log_likelihood(x, target, weight=None, *, reduction, ignore_index=-100):
    counts = ops.not_equal(target, ignore_index)
    labels = ops.where(counts, target, 0)
    weights = ops.cast(counts, dtype=x.dtype)
    if weight is not None:
        weights = ops.multiply(weights, ops.take(weight, labels))
    picked = ops.take_along_axis(x, unsqueeze(labels, 1), axis=1)[:, 0]
    losses = ops.negative(ops.multiply(picked, weights))
    if reduction == "none":
        return losses
    return ops.sum(losses) if reduction == "sum" else ops.divide(ops.sum(losses), ops.sum(weights))


@maps("Momentum")
def momentum(rate, count, *tensors, alpha, beta, mode, norm_coefficient):
    settings = {"momentum": alpha, "weight_decay": norm_coefficient, "nesterov": mode == "nesterov"}
    each = len(tensors) // 3
    results = []
    for param, grad, velocity in (tensors[n::each] for n in range(each)):
        later, first = (
            ops.sgd(param, grad, rate, velocity, dampening=dampening, want="new_velocity", **settings)
            for dampening in (1 - beta, 0)
        )
        results.append([ops.where(ops.greater(count, 0), *pair) for pair in zip(later, first, strict=True)])
    return [result[n] for n in range(2) for result in results]
