# In a search path, the folder of the program itself.
set(tensorops_origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

tensorops_glob(sources common/*.cpp)
add_library(tensorops_tools_common STATIC ${sources})
target_link_libraries(tensorops_tools_common PUBLIC tensorops tensorops_options)
tensorops_optimise_lightly(tensorops_tools_common)

add_subdirectory(codegen)
if(TENSOROPS_BUILD_PROGRAM)
  add_subdirectory(cli)
endif()
