# The host code and the kernel source that the GPU backends share.
add_library(tensorops_gpu OBJECT EXCLUDE_FROM_ALL
  attention.cpp cdist.cpp chain.cpp chain_program.cpp conv.cpp counts.cpp cross_entropy.cpp distance.cpp elementwise.cpp
  generate.cpp gradient.cpp indexing.cpp map.cpp matmul.cpp matrix.cpp metric.cpp normalise.cpp optimise.cpp pairs.cpp
  plugin.cpp reduce.cpp reduced_chain.cpp reductions.cpp resample.cpp rotary.cpp scan.cpp searches.cpp sort.cpp
  non_finite.cpp row_plan.cpp variants.cpp)
target_link_libraries(tensorops_gpu PRIVATE tensorops_options)
tensorops_embed(tensorops_gpu tops::gpu kKernelSource kernels/all.h)
