target_sources(tensorops PRIVATE
  arguments.cpp dependence.cpp dot.cpp fusion.cpp gradients.cpp graph.cpp history.cpp locks.cpp memory.cpp plan.cpp
  recording.cpp rehearsal.cpp scalars.cpp schedule.cpp)
