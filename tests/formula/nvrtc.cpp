// NVRTC, CUDA's run-time compiler, must accept every formula as it is. This needs no GPU.
#include <nvrtc.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <string>

namespace {

// The compiler's log, which is empty if all is well.
std::string compile(const char* define) {
  nvrtcProgram program = nullptr;
  REQUIRE(nvrtcCreateProgram(&program, "#include \"formula/every_formula.h\"", "formulas.cu", 0, nullptr,
                             nullptr) == NVRTC_SUCCESS);
  const std::array options = {"--std=c++14",
                              "--device-as-default-execution-space",
                              "--gpu-architecture=compute_80",
                              "-I" TOPS_ROOT "/src",
                              "-I" TOPS_ROOT "/tests",
                              define};
  const nvrtcResult result = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  std::string log(size, '\0');
  nvrtcGetProgramLog(program, log.data());
  nvrtcDestroyProgram(&program);
  return result == NVRTC_SUCCESS ? "" : "failed: " + log;
}

}  // namespace

TEST_CASE("NVRTC compiles every formula as device code") { CHECK(compile("-DTOPS_UNUSED").empty()); }

TEST_CASE("NVRTC refuses a formula that branches on data") {
  CHECK(compile("-DTOPS_BREAK_THE_DIALECT").find("Branching") != std::string::npos);
}
