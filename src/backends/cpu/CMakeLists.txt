# The same sources make every tier: the baseline inside the core, and a module for each wider one.
tensorops_glob(cpu_sources *.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(baseline sse2)
  set(TENSOROPS_CPU_MODULES "avx2;avx512" CACHE STRING
    "The CPU tiers to build beside the baseline, or host for the best that this machine runs")
  # The best module that this machine runs, or nothing. It is found anew each time, as a build folder may move.
  set(host_tier "")
  if(NOT CMAKE_CROSSCOMPILING)
    try_run(TENSOROPS_HOST_TIER_STATUS TENSOROPS_HOST_TIER_COMPILED
      ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/cmake/host_tier.cpp
      COMPILE_DEFINITIONS "\"-I${PROJECT_SOURCE_DIR}/src\"" RUN_OUTPUT_VARIABLE host_tier)
  endif()
  set(TENSOROPS_HOST_TIER "${host_tier}" CACHE INTERNAL "")
else()
  set(baseline neon)
  set(TENSOROPS_CPU_MODULES "")
endif()

set(avx2_priority 20)
set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
set(avx512_priority 30)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)

function(configure_tier target tier priority open)
  target_link_libraries(${target} PRIVATE tensorops_options tensorops_geometry tensorops_platform xsimd)
  tensorops_precompile(${target} xsimd/xsimd.hpp base/call.h)
  set_property(SOURCE plugin.cpp APPEND PROPERTY COMPILE_DEFINITIONS
    "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,${target}>:TOPS_TIER_NAME=\"${tier}\";TOPS_TIER_PRIORITY=${priority};TOPS_TIER_OPEN=${open}>")
  # Kernels run with traps masked and never read errno. Saying so changes no result, and lets selects vectorise.
  # They also move elements by size, whatever their type.
  target_compile_options(${target} PRIVATE -fno-trapping-math -fno-math-errno -fno-strict-aliasing ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 warns inside its own AVX-512 headers (bug 105593), and of ABI changes that only inlined code meets.
    target_compile_options(${target} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized -Wno-psabi)
  endif()
endfunction()

# GCC would fold a clamp's bounds through the conversion after it, and then vectorise the branches that this leaves.
set_property(SOURCE simd/convert.cpp PROPERTY COMPILE_OPTIONS
  -fopenmp-simd "$<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps;-fno-tree-pre;-fno-tree-sink;-fno-version-loops-for-strides>")
# Clang warns of each loop that a sanitizer keeps it from vectorising.
set_property(SOURCE simd/convert.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# A long formula is one chain of dependent steps, more than a core looks ahead. This interleaves several vectors' chains.
set_property(SOURCE elementwise/maths.cpp PROPERTY COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure;--param=max-unswitch-insns=2000>")

# Those two have flags of their own, and a compiler may refuse a header that was precompiled with others.
set_property(SOURCE simd/convert.cpp elementwise/maths.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

add_library(tensorops_cpu_${baseline} OBJECT ${cpu_sources})
configure_tier(tensorops_cpu_${baseline} ${baseline} 10 tops_builtin_cpu_open)
target_link_libraries(tensorops PRIVATE tensorops_cpu_${baseline})

set(tiers ${TENSOROPS_CPU_MODULES})
if(host IN_LIST tiers)
  if(NOT TENSOROPS_HOST_TIER_COMPILED OR NOT TENSOROPS_HOST_TIER_STATUS EQUAL 0)
    message(FATAL_ERROR "TENSOROPS_CPU_MODULES=host needs to run a program that it has built, and could not. "
      "Name the tiers instead: they are avx2 and avx512.")
  endif()
  list(REMOVE_ITEM tiers host)
  list(APPEND tiers ${TENSOROPS_HOST_TIER})
  list(REMOVE_DUPLICATES tiers)
endif()

foreach(tier IN LISTS tiers)
  if(NOT DEFINED ${tier}_flags)
    message(FATAL_ERROR "TENSOROPS_CPU_MODULES names \"${tier}\"; the tiers are avx2 and avx512")
  endif()
  set(target tensorops_cpu_${tier})
  add_library(${target} MODULE ${cpu_sources})
  configure_tier(${target} ${tier} ${${tier}_priority} tops_plugin_open ${${tier}_flags})
  tensorops_module(${target} cpu-${tier})
endforeach()
