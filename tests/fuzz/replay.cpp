// In libFuzzer's place: gives a target each file of some folders.
#include <cstdio>

#include "fuzz/target.h"

int main(int argc, char** argv) try {
  for (const char* folder : std::span(argv + 1, argc - 1)) {
    tops::test::require(!std::filesystem::is_empty(folder), "there are seeds");
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      std::printf("%s\n", entry.path().c_str());
      std::fflush(stdout);
      const std::string bytes = tops::test::read_file(entry.path());
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
