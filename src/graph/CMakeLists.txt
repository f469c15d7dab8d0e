target_sources(tensorops PRIVATE
  arguments.cpp dependence.cpp dot.cpp fusion.cpp gradients.cpp graph.cpp memory.cpp plan.cpp recording.cpp rehearsal.cpp
  schedule.cpp)
