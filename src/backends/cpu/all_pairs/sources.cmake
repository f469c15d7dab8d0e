foreach(name backward block_writer cdist filter gradient integer_scorers kernels knn knn_select matmul packing problem
    quantiser radius_search rows scanner scorer turned_scorer)
  list(APPEND cpu_sources all_pairs/${name}.cpp)
endforeach()
