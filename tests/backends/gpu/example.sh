#!/usr/bin/env bash
# examples/knn.c on a device.
# shellcheck source=tests/backends/gpu/common.sh
source "$(dirname -- "$0")/common.sh"

last=$(tensorops info | grep -Eo "$TEST_DEVICE:[0-9]+" | tail -n 1)
data=$SOURCE/examples/data
expect 0 example_knn --device "$last" --classify "$data/digits.npy" "$data/digits_labels.npy"
matches "$out" "device: $last" '^euclidean: 1776 of 1797 right$' '^manhattan: 1770 of 1797 right$'

expect 0 example_knn "$data/digits.npy" "$data/digits.npy" 3 manhattan
on_the_cpu=$out
expect 0 example_knn --device "$TEST_DEVICE" "$data/digits.npy" "$data/digits.npy" 3 manhattan
[[ $out == "$on_the_cpu" ]] || fail "the device found other neighbours than the CPU"

expect 1 example_knn --device "$TEST_DEVICE:99" --classify "$data/digits.npy" "$data/digits_labels.npy"
matches "$err" "$TEST_DEVICE:99"
