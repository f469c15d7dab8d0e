// Misuses the runtime as its argument says, for can_fail.sh.
#include "backends/metal/api.h"

using namespace tops::metal;

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string misuse = argc > 1 ? argv[1] : "";
  Ref text = make_string("text");
  if (misuse == "selector") Message<"UTF8string", const char*()>()(text);
  if (misuse == "leak") text.leak();
  if (misuse == "release") NSObject::release(text);
  if (misuse == "pool") MTLDevice::name(NSArray::at(Ref(runtime().MTLCopyAllDevices()), 0));
#ifdef WRONG_ARGUMENT_COUNT
  Message<"initWithCString:encoding:", Id(const char*)>()(text, "");
#endif
}
