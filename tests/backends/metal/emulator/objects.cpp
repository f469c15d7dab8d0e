#include "backends/metal/emulator/objects.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <unordered_set>
#include <vector>

namespace emulator {
namespace {

// Never destroyed, since the last releases come while the process exits.
template <class T> T& lasting() {
  static auto* const value = new T();
  return *value;
}
auto& live() { return lasting<std::unordered_set<const Object*>>(); }
auto& class_objects() { return lasting<std::map<std::string, Object*>>(); }

// Plain pointers, which outlast the thread's destructors.
struct Pool {
  Pool* outer;
  std::vector<Object*> objects;
};
thread_local Pool* pool = nullptr;

struct Root : Object {
  Object* retained() { return retain(this); }
  void released() { release(this); }
  Object* init() { return this; }
  bool responds(Selector selector) { return type.methods.contains(*selector); }
};

struct ClassObject : Object {
  explicit ClassObject(Object* (*function)()) : Object(meta(), true), make(function) {}
  static const Class& meta() {
    static const auto* const type = new Class("a class", {{"alloc", method<&ClassObject::alloc>()}});
    return *type;
  }
  Object* alloc() { return make(); }

  Object* (*make)();
};

struct Error : Object {
  explicit Error(std::string description);
  Object* describe() { return autorelease(new String(text)); }

  std::string text;
};

const Class& kString = *new Class(
    "NSString",
    {{"initWithCString:encoding:", method<&String::init>()}, {"UTF8String", method<&String::utf8>()}},
    []() -> Object* { return new String(); });
const Class& kError = *new Class("NSError", {{"localizedDescription", method<&Error::describe>()}});

Error::Error(std::string description) : Object(kError), text(std::move(description)) {}

// After the program's own destructors.
[[gnu::destructor]] void report_leaks() {
  for (const Object* object : live()) {
    if (!object->is_permanent) violation(std::string("an object was leaked: ") + object->type.name);
  }
}

}  // namespace

void violation(const std::string& what) {
  std::fflush(stdout);
  std::fprintf(stderr, "Metal emulator: %s\n", what.c_str());
  _exit(70);
}

std::recursive_mutex& runtime_mutex() { return lasting<std::recursive_mutex>(); }

Object::Object(const Class& its_class, bool may_outlive) : type(its_class), is_permanent(may_outlive) {
  live().insert(this);
}
Object::~Object() { live().erase(this); }

void check_alive(const Object* object) {
  require(live().contains(object), "an object is nil or was released");
}

Object* retain(Object* object) {
  if (object != nullptr) ++object->references;
  return object;
}

void release(Object* object) {
  if (object == nullptr) return;
  check_alive(object);
  if (--object->references == 0) delete object;
}

Object* autorelease(Object* object) {
  require(pool != nullptr, "an object was autoreleased with no pool in place");
  return pool->objects.emplace_back(object);
}

Class::Class(const char* its_name, std::map<std::string, Method> own_methods, Object* (*make)())
    : name(its_name), methods(std::move(own_methods)) {
  methods.insert({{"retain", method<&Root::retained>()},
                  {"release", method<&Root::released>()},
                  {"init", method<&Root::init>()},
                  {"respondsToSelector:", method<&Root::responds>()}});
  for (const auto& [selector, each] : methods) {
    require(std::ranges::count(selector, ':') == static_cast<int64_t>(each.arguments),
            "a method has the wrong argument count");
  }
  if (make != nullptr) class_objects()[name] = new ClassObject(make);
}

String::String(std::string content) : Object(kString), text(std::move(content)) {}

Object* String::init(const char* content, UInteger encoding) {
  require(encoding == 4, "the encoding is not UTF-8");
  text = content;
  return this;
}

Object* make_error(const std::string& description) { return autorelease(new Error(description)); }

}  // namespace emulator

using namespace emulator;

#pragma GCC visibility push(default)
extern "C" {

Object* objc_getClass(const char* name) {
  const auto found = class_objects().find(name);
  return found != class_objects().end() ? found->second : nullptr;
}

Selector sel_registerName(const char* name) {
  const std::lock_guard lock(runtime_mutex());
  return &*lasting<std::set<std::string>>().emplace(name).first;
}

void* objc_autoreleasePoolPush() { return pool = new Pool{pool, {}}; }

void objc_autoreleasePoolPop(void* token) {
  const std::lock_guard lock(runtime_mutex());
  require(token == pool, "autorelease pools were popped out of order");
  for (Object* object : pool->objects) release(object);
  delete std::exchange(pool, pool->outer);
}
}
#pragma GCC visibility pop

extern "C" [[gnu::used, gnu::visibility("hidden")]] auto find_method(Object* receiver, Selector selector)
    -> void (*)() {
  const std::lock_guard lock(runtime_mutex());
  check_alive(receiver);
  const auto found = receiver->type.methods.find(*selector);
  if (found == receiver->type.methods.end())
    violation(receiver->type.name + (" does not know the selector " + *selector));
  return found->second.code;
}

// Like the real one, it jumps to the method with the arguments as they are. None of ours is a float.
asm(R"(
  .pushsection .text
  .globl objc_msgSend
  .type objc_msgSend, @function
objc_msgSend:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call find_method
  mov %rax, %r11
  pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%r11
  .popsection
)");
