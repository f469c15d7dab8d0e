# The check that no test is skipped unexpectedly. tests/run and .ci/run apply it, through setup.sh.
add_executable(skips_planted planted_test.cpp)
target_link_libraries(skips_planted PRIVATE tensorops_options Catch2::Catch2WithMain)

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME skips_can_fail COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/can_fail.sh)
  set_property(TEST skips_can_fail PROPERTY ENVIRONMENT SOURCE=${PROJECT_SOURCE_DIR} PLANTED=$<TARGET_FILE:skips_planted>
    CMAKE=${CMAKE_COMMAND} PYTHON=$<$<BOOL:${TENSOROPS_BUILD_PYTHON}>:${Python_EXECUTABLE}>)
endif()
