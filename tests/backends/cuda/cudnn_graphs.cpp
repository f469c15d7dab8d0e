// Asks the real cuDNN whether it has an engine for each graph that the emulator was given. It needs no card:
// cuDNN's heuristics also work from a description of one. The graphs come on the standard input.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

// An H100, in the form of CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION. cuDNN's version ends it.
constexpr const char* kCard = R"({"deviceVer": 900, "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxThreadsPerSM": 2048, "regsPerBlock": 65536, "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000,
  "l2CacheSize": 52428800, "maxGridSize": [2147483647, 65535, 65535], "memClockRateKHz": 2619000,
  "pciDeviceId": 9008, "isTccDriver": 0, "supportCoopLaunch": 1, "cudaDeviceId": 0, "driverVer": 13000,
  "deviceName": "NVIDIA H100 80GB HBM3", "cudnnVersion": )";

void require(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> reason = {};
  cudnnGetLastErrorString(reason.data(), reason.size());
  throw std::runtime_error(std::string(cudnnGetErrorString(status)) + ": " + reason.data());
}

// The process is short, so nothing is destroyed.
cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  require(cudnnBackendCreateDescriptor(type, &made));
  return made;
}

void link(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name, cudnnBackendDescriptor_t to) {
  require(cudnnBackendSetAttribute(from, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&to)));
}

int64_t next(std::istream& text) {
  int64_t number = 0;
  if (!(text >> number)) throw std::runtime_error("the line ends early");
  return number;
}

// As `append` in emulator/cudnn.cpp writes it.
cudnnBackendDescriptor_t read_descriptor(std::istream& text) {
  auto* const made = create(static_cast<cudnnBackendDescriptorType_t>(next(text)));
  for (int64_t attributes = next(text); attributes > 0; --attributes) {
    const auto name = static_cast<cudnnBackendAttributeName_t>(next(text));
    const auto type = static_cast<cudnnBackendAttributeType_t>(next(text));
    std::vector<int64_t> words(next(text));
    for (int64_t& word : words)
      word = type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? reinterpret_cast<intptr_t>(read_descriptor(text))
                                                   : next(text);
    require(cudnnBackendSetAttribute(made, name, type, std::ssize(words), words.data()));
  }
  require(cudnnBackendFinalize(made));
  return made;
}

bool is_direct(cudnnBackendDescriptor_t config, bool allows_tensor_cores) {
  auto* engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  int64_t count = 0;
  require(cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                   &count, static_cast<void*>(&engine)));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes = {};
  require(cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   notes.size(), &count, notes.data()));
  return std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && allows_tensor_cores);
  });
}

bool has_engine(const std::string& line, cudnnBackendDescriptor_t card) {
  constexpr int64_t kMaxEngines = 128;
  std::istringstream text(line);
  const bool allows_tensor_cores = next(text) != 0;
  auto* const graph = read_descriptor(text);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    auto* const heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    link(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    link(heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, card);
    require(cudnnBackendSetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode));
    if (cudnnBackendFinalize(heuristics) != CUDNN_STATUS_SUCCESS) continue;
    std::vector<cudnnBackendDescriptor_t> configs(kMaxEngines);
    for (auto& config : configs) config = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = 0;
    require(cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                     kMaxEngines, &count, static_cast<void*>(configs.data())));
    for (int64_t n = 0; n < std::min(count, kMaxEngines); ++n) {
      if (is_direct(configs[n], allows_tensor_cores)) return true;
    }
  }
  return false;
}

int check_all() {
  const std::string description = kCard + std::to_string(cudnnGetVersion()) + "}";
  auto* const card = create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  require(cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                   std::ssize(description) + 1, description.c_str()));
  require(cudnnBackendFinalize(card));

  std::set<std::string> graphs;
  for (std::string line; std::getline(std::cin, line);) graphs.insert(line);
  const auto refused = std::ranges::count_if(graphs, [&](const std::string& line) {
    const bool is_taken = has_engine(line, card);
    if (!is_taken) std::cout << "no engine for " << line << '\n';
    return !is_taken;
  });
  std::cout << "cuDNN " << cudnnGetVersion() << " has no engine for " << refused << " of " << graphs.size()
            << " graphs\n";
  return refused == 0 && !graphs.empty() ? 0 : 1;
}

}  // namespace

int main() {
  try {
    return check_all();
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 2;
  }
}
