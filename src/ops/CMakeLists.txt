target_sources(tensorops PRIVATE
  attention.cpp building.cpp casts.cpp collectives.cpp common.cpp communicators.cpp conv.cpp counts.cpp
  cross_entropy.cpp distances.cpp elementwise.cpp indexing.cpp matmul.cpp normalise.cpp optimisers.cpp pad.cpp
  pooling.cpp random.cpp reductions.cpp rotary.cpp scalars.cpp scans.cpp schema.cpp sorting.cpp
  statistics.cpp steps.cpp upsample.cpp)
