# The host code and the kernel source that the GPU backends share.
add_library(tensorops_gpu OBJECT EXCLUDE_FROM_ALL)
tensorops_add_folder(tensorops_gpu)
tensorops_share_precompiled(tensorops_gpu)
target_link_libraries(tensorops_gpu PRIVATE tensorops_options)
tensorops_embed(tensorops_gpu tops::gpu kKernelSource kernels/all.h)
