target_sources(tensorops PRIVATE
  casts.cpp common.cpp distances.cpp elementwise.cpp reductions.cpp rotary.cpp scalars.cpp schema.cpp)
