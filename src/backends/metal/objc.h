// Objective-C from plain C++: typed messages, owning references and autorelease pools.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

namespace tops::metal {

struct Object;
using Id = Object*;
using Selector = const void*;
using Integer = int64_t;
using UInteger = uint64_t;

struct Runtime {
  Id (*objc_getClass)(const char* name);
  Selector (*sel_registerName)(const char* name);
  void (*objc_msgSend)();
  void* (*objc_autoreleasePoolPush)();
  void (*objc_autoreleasePoolPop)(void* pool);
  Id (*MTLCopyAllDevices)();
  Id (*MTLCreateSystemDefaultDevice)();
};

// Opens the libraries on the first call. Fails with the reason if they are missing.
const Runtime& runtime();

// A selector's or a class's name, as a template argument.
template <size_t Size> struct Name {
  consteval Name(const char (&literal)[Size]) {  // NOLINT(google-explicit-constructor)
    for (size_t i = 0; i < Size; ++i) colons += (text[i] = literal[i]) == ':' ? 1 : 0;
  }
  char text[Size] = {};
  size_t colons = 0;
};

// An object of that class or protocol.
template <Name Class> using An = Id;

template <Name Words, class Signature> struct Message;

template <Name Words, class Result, class... Parameters> struct Message<Words, Result(Parameters...)> {
  static_assert(Words.colons == sizeof...(Parameters), "a selector has a colon for each argument");
  static_assert(std::is_void_v<Result> || std::is_scalar_v<Result>,
                "on x86-64 a struct may be returned through objc_msgSend_stret");

  static Selector selector() {
    static const Selector registered = runtime().sel_registerName(Words.text);
    return registered;
  }

  // objc_msgSend jumps to the method, so it must be called as that method's own type.
  Result operator()(Id receiver, Parameters... arguments) const {
    using Method = Result (*)(Id, Selector, Parameters...);
    return reinterpret_cast<Method>(runtime().objc_msgSend)(receiver, selector(), arguments...);
  }
};

// One reference to an object, or none.
class Ref {
 public:
  Ref() = default;
  // For what `alloc`, `new...`, `Copy...` and `Create...` give.
  explicit Ref(Id owned) : object_(owned) {}
  // For what any other method gives.
  static Ref share(Id borrowed);

  Ref(const Ref& other) : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref();

  operator Id() const { return object_; }  // NOLINT(google-explicit-constructor)
  Id leak() { return std::exchange(object_, nullptr); }

 private:
  Id object_ = nullptr;
};

// The host's threads have no pool of their own, so every way into the plugin makes one.
class AutoreleasePool {
 public:
  AutoreleasePool() : pool_(runtime().objc_autoreleasePoolPush()) {}
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor opened the runtime
  ~AutoreleasePool() { runtime().objc_autoreleasePoolPop(pool_); }

 private:
  void* pool_;
};

// Null if there is none.
Ref system_default_device();

// An instance that still needs its `init`.
Id allocate(const char* class_name);

Ref make_string(const std::string& text);

// An NSError's description, on one line. A compiler's starts at its first error.
std::string describe_error(Id error);

}  // namespace tops::metal
