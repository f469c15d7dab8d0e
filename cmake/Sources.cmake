# How a target finds its sources, and what makes them quicker to compile.

# tensorops_glob(<result> <pattern>...) lists the files that match in this folder and below it. So a new source
# file needs no line in a CMakeLists.txt.
function(tensorops_glob result)
  string(REGEX REPLACE "([][*?])" "[\\1]" folder ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARGN PREPEND ${folder}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# tensorops_add_folder(<target>) gives the target every C++ source in this folder and below it.
function(tensorops_add_folder target)
  tensorops_glob(sources *.cpp)
  target_sources(${target} PRIVATE ${sources})
endfunction()

# tensorops_precompile(<target> [<header>...]) precompiles the common standard headers, and any others given.
# One of ours belongs here only if nearly every file of the target includes it, or an edit to it would rebuild more.
set(CMAKE_PCH_PROLOGUE "") # CMake's would make ours system headers, and so silence their warnings
function(tensorops_precompile target)
  set(headers algorithm array atomic bit cmath cstring functional limits map memory mutex numeric optional span
    string vector)
  list(APPEND headers ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # Or Clang would refuse a precompiled header that ccache has kept from an earlier build.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()

# tensorops_share_precompiled(<target>) does the same for a library that has no flags of its own.
function(tensorops_share_precompiled target)
  target_precompile_headers(${target} REUSE_FROM tensorops_base)
endfunction()

# tensorops_optimise_lightly(<target>) is for code that a higher level takes longer to compile and does not speed up.
function(tensorops_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O1>)
endfunction()
