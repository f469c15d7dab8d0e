tensorops_glob(sources *.cpp)

# Every backend links its own copy of the families' geometry.
set(geometry ${sources})
list(FILTER geometry INCLUDE REGEX "/geometry/[^/]+$")
add_library(tensorops_geometry STATIC ${geometry})
target_link_libraries(tensorops_geometry PRIVATE tensorops_options PUBLIC tensorops_layout)
tensorops_share_precompiled(tensorops_geometry)

list(REMOVE_ITEM sources ${geometry})
target_sources(tensorops PRIVATE ${sources})
target_link_libraries(tensorops PRIVATE tensorops_geometry)
