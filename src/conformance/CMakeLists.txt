# The conformance runner, for `tensorops check` and for the tests. It sees the library through the C API only.
add_library(tensorops_check STATIC
  array.cpp backward.cpp check.cpp differences.cpp forward.cpp judge.cpp layout.cpp memory.cpp number.cpp
  problem.cpp reference.cpp samples.cpp session.cpp trial.cpp
  references/activations.cpp references/arithmetic.cpp references/attention.cpp references/axes.cpp
  references/building.cpp references/casts.cpp references/collectives.cpp references/comparisons.cpp
  references/conv.cpp references/counts.cpp references/distances.cpp
  references/division.cpp references/elementwise.cpp references/elementwise_problems.cpp references/indexing.cpp
  references/losses.cpp references/maths.cpp references/metric_samples.cpp references/metrics.cpp references/moves.cpp
  references/norms.cpp references/optimisers.cpp references/products.cpp references/random.cpp references/reductions.cpp
  references/resampling.cpp references/rotary.cpp references/scans.cpp references/searches.cpp references/selection.cpp
  references/softmaxes.cpp references/sorting.cpp references/statistics.cpp references/transforms.cpp
  references/type_rules.cpp)
target_link_libraries(tensorops_check PUBLIC tensorops PRIVATE tensorops_options)
# Its loops are long double arithmetic, which higher levels take longer to compile and do not speed up.
target_compile_options(tensorops_check PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
