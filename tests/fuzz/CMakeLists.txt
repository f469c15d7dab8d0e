# ./run fuzzes. These only replay the seeds, with any compiler.
foreach(format gguf npy npz safetensors)
  add_executable(test_fuzz_${format} ${format}.cpp replay.cpp)
  target_include_directories(test_fuzz_${format} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_fuzz_${format} PRIVATE tensorops tensorops_options)
  tensorops_optimise_lightly(test_fuzz_${format})
  add_test(NAME fuzz_${format}
    COMMAND test_fuzz_${format} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${format} ${PROJECT_SOURCE_DIR}/tests/io/data)
endforeach()

# For ./run, which compiles src/io again and takes the rest of the library as it was built here.
set(baseline $<IF:$<TARGET_EXISTS:tensorops_cpu_sse2>,tensorops_cpu_sse2,tensorops_cpu_neon>)
set(objects $<FILTER:$<TARGET_OBJECTS:tensorops>,EXCLUDE,/src/io/|cmake_pch>
  $<FILTER:$<TARGET_OBJECTS:${baseline}>,EXCLUDE,cmake_pch>
  $<TARGET_FILE:tensorops_geometry> $<TARGET_FILE:tensorops_layout> $<TARGET_FILE:tensorops_platform>
  $<TARGET_FILE:tensorops_base> ${OpenMP_CXX_LIBRARIES} $<TARGET_FILE:${TENSOROPS_ZLIB}>)
file(GENERATE OUTPUT objects.txt CONTENT "$<JOIN:${objects},\n>\n")
file(GENERATE OUTPUT includes.txt CONTENT "$<JOIN:$<TARGET_PROPERTY:tensorops,INCLUDE_DIRECTORIES>,\n>\n")
