target_sources(tensorops PRIVATE
  building.cpp casts.cpp common.cpp distances.cpp elementwise.cpp indexing.cpp pad.cpp random.cpp reductions.cpp
  rotary.cpp scalars.cpp scans.cpp schema.cpp sorting.cpp statistics.cpp steps.cpp)
