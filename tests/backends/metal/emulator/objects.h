// A strict emulator of the Objective-C runtime. Where the real one would crash or carry on, this one says
// what was wrong and aborts: an unknown selector, a dead object, an autorelease with no pool, a leak.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace emulator {

using UInteger = uint64_t;
using Selector = const std::string*;

[[noreturn]] void violation(const std::string& what);

inline void require(bool condition, const char* rule) {
  if (!condition) violation(rule);
}

// Held during every method.
std::recursive_mutex& runtime_mutex();

struct Class;

// Starts with one reference. The alignment is that of the real ones.
struct alignas(16) Object {
  explicit Object(const Class& its_class, bool may_outlive = false);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  const Class& type;
  bool is_permanent;
  int64_t references = 1;
};

Object* retain(Object* object);
void release(Object* object);
Object* autorelease(Object* object);

// The argument of a method, which must be alive and of that class.
template <class T> T& as(Object* object) {
  void check_alive(const Object* object);
  check_alive(object);
  auto* typed = dynamic_cast<T*>(object);
  if (typed == nullptr) violation("an argument is of the wrong class");
  return *typed;
}

// One object's reference to another.
template <class T> class Held {
 public:
  Held() = default;
  explicit Held(T& object) : object_(static_cast<T*>(retain(&object))) {}
  Held(const Held& other) : object_(static_cast<T*>(retain(other.object_))) {}
  Held& operator=(Held other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Held() { release(object_); }

  T* operator->() const { return object_; }
  T* get() const { return object_; }

 private:
  T* object_ = nullptr;
};

struct Method {
  void (*code)();
  size_t arguments;
};

// Makes a method of a member function.
template <auto Member> struct Bound;
template <class T, class Result, class... Parameters, Result (T::*Member)(Parameters...)>
struct Bound<Member> {
  static Result call(Object* self, Selector /*selector*/, Parameters... arguments) {
    const std::lock_guard lock(runtime_mutex());
    return (static_cast<T*>(self)->*Member)(arguments...);
  }
  static constexpr size_t kArguments = sizeof...(Parameters);
};
template <auto Member> Method method() {
  return {reinterpret_cast<void (*)()>(&Bound<Member>::call), Bound<Member>::kArguments};
}

struct Class {
  // With `make`, objc_getClass knows the class and it takes `alloc`.
  Class(const char* its_name, std::map<std::string, Method> own_methods, Object* (*make)() = nullptr);

  const char* name;
  std::map<std::string, Method> methods;
};

struct String : Object {
  explicit String(std::string content = "");
  Object* init(const char* content, UInteger encoding);
  const char* utf8() { return text.c_str(); }

  std::string text;
};

// An autoreleased NSError.
Object* make_error(const std::string& description);

}  // namespace emulator
