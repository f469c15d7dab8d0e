foreach(name backward cdist filter gradient integer_scorers kernels knn packing problem quantiser radius_search rows
    scanner scorer)
  list(APPEND cpu_sources all_pairs/${name}.cpp)
endforeach()
