#include <dlfcn.h>

#include <algorithm>

#include "backends/metal/api.h"
#include "base/error.h"

namespace tops::metal {
namespace {

// Symbols are looked up in what it depends on too, which includes the Objective-C runtime and Foundation.
#ifdef __APPLE__
constexpr const char* kFramework = "/System/Library/Frameworks/Metal.framework/Metal";
constexpr const char* kCoreGraphics = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics";
#else
constexpr const char* kFramework = "libmetal_emulator.so";
constexpr const char* kCoreGraphics = "libcore_graphics_emulator.so";
#endif

Runtime open_runtime() {
  void* library = dlopen(kFramework, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(TOPS_ERROR_DEVICE, "Metal was not found (", dlerror(), ")");
  const auto find = [library]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail(TOPS_ERROR_DEVICE, "this system lacks ", name);
  };
  Runtime found = {};
#define TOPS_FIND(function) find(#function, found.function)
  TOPS_FIND(objc_getClass);
  TOPS_FIND(sel_registerName);
  TOPS_FIND(objc_msgSend);
  TOPS_FIND(objc_autoreleasePoolPush);
  TOPS_FIND(objc_autoreleasePoolPop);
  TOPS_FIND(MTLCopyAllDevices);
  TOPS_FIND(MTLCreateSystemDefaultDevice);
#undef TOPS_FIND
  return found;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime opened = open_runtime();
  return opened;
}

Ref Ref::share(Id borrowed) { return Ref(borrowed != nullptr ? NSObject::retain(borrowed) : nullptr); }

// NOLINTNEXTLINE(bugprone-exception-escape): with an object in hand, the runtime is open
Ref::~Ref() {
  if (object_ != nullptr) NSObject::release(object_);
}

// macOS has a default only in a process that has loaded Core Graphics.
Ref system_default_device() {
  dlopen(kCoreGraphics, RTLD_NOW | RTLD_LOCAL);
  return Ref(runtime().MTLCreateSystemDefaultDevice());
}

Id allocate(const char* class_name) {
  Id type = runtime().objc_getClass(class_name);
  if (type == nullptr) fail(TOPS_ERROR_DEVICE, "this system lacks ", class_name);
  return NSObject::alloc(type);
}

Ref make_string(const std::string& text) {
  return Ref(NSString::init(allocate("NSString"), text.c_str(), StringEncoding::UTF8));
}

std::string describe_error(Id error) {
  constexpr size_t kMaxText = 2000;
  const char* whole = error != nullptr ? NSString::utf8(NSError::description(error)) : nullptr;
  std::string_view rest = whole != nullptr ? whole : "no reason was given";
  if (const size_t first = rest.find(" error: "); first != std::string_view::npos)
    rest.remove_prefix(rest.rfind('\n', first) + 1);
  std::string text(rest.substr(0, kMaxText));
  std::ranges::replace(text, '\n', ' ');
  return text;
}

}  // namespace tops::metal
