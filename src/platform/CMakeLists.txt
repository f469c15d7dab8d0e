# These need nothing of the core, and a plugin may link its own copy. The rest exist once in a process.
set(for_plugins atomic_file.cpp cpu_features.cpp descriptor.cpp shared_library.cpp system.cpp)
add_library(tensorops_platform STATIC ${for_plugins})
target_link_libraries(tensorops_platform PRIVATE tensorops_options PUBLIC tensorops_base ${CMAKE_DL_LIBS})
tensorops_share_precompiled(tensorops_platform)

tensorops_glob(sources *.cpp)
list(TRANSFORM for_plugins PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM sources ${for_plugins})
target_sources(tensorops PRIVATE ${sources})

# TLS descriptors are the default on Arm.
include(CheckCompilerFlag)
check_compiler_flag(CXX -mtls-dialect=gnu2 TENSOROPS_HAS_TLS_DIALECT)
if(TENSOROPS_HAS_TLS_DIALECT)
  set_source_files_properties(static_tls.cpp TARGET_DIRECTORY tensorops PROPERTIES
    COMPILE_OPTIONS -mtls-dialect=gnu2 SKIP_PRECOMPILE_HEADERS ON)
endif()

find_package(Threads REQUIRED)
target_link_libraries(tensorops PRIVATE tensorops_platform Threads::Threads ${CMAKE_DL_LIBS})
if(OpenMP_CXX_FOUND)
  target_link_libraries(tensorops PRIVATE OpenMP::OpenMP_CXX)
endif()
