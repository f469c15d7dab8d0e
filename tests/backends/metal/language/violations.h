// A violation of each rule, which check.py must find on its line. The other lines are legal.
#pragma once

#include <metal_stdlib>

// clang-format off

// ---- C++14

inline int with_lambda() { return [] { return 1; }(); }  // breaks: lambda
struct Base { virtual void f(); };  // breaks: virtual function
struct Derived : Base {};  // breaks: derived class
template <class T> struct Mixin : T {};  // breaks: derived class
template <class T> void down(T p) { dynamic_cast<T>(p); }  // breaks: dynamic_cast
namespace std { struct type_info {}; }  // breaks: C++'s standard library
inline void identify() { typeid(int); }  // breaks: typeid
inline void allocate() { new int; }  // breaks: new or delete
inline void release(thread int* p) { delete p; }  // breaks: new or delete
void promise() noexcept;  // breaks: noexcept
inline bool ask() { return noexcept(1); }  // breaks: noexcept
inline void jump() { again: goto again; }  // breaks: goto or label
inline void hint() { register int x; }  // breaks: register
thread_local int own;  // breaks: thread_local
struct Secret { private: int x; };  // breaks: access control
struct Friendly { friend void greet(Friendly) {} };  // breaks: access control
inline void raise() { throw 1; }  // breaks: exception
inline void guard() { try {} catch (...) {} }  // breaks: exception
namespace inner { int main(); }  // breaks: function named main
int callee(int);
inline int indirect() { auto f = callee; return f(1); }  // breaks: function pointer
inline int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }  // breaks: recursion
bool is_odd(int n);
inline bool is_even(int n) { return n == 0 || is_odd(n - 1); }  // breaks: recursion
bool is_odd(int n) { return n != 0 && is_even(n - 1); }  // breaks: recursion
struct Walker { int walk(int n) const { return walk(n - 1); } };  // breaks: recursion
template <class T> T count(T last) { return last; }
template <class T, class... Rest> T count(T first, Rest... rest) { return first + count(rest...); }
inline int three() { return count(1, 1, 1); }
void wide(double);  // breaks: missing scalar type
void wider(long double);  // breaks: missing scalar type
using Long = unsigned long long;  // breaks: missing scalar type
template <class V> V tenth(V x) { return x * 0.1; }  // breaks: missing scalar type
void shade(int vertex);  // breaks: reserved word
enum { INFINITY };  // breaks: reserved word
void bound(int INT_MAX);  // breaks: reserved word
void insist(bool assert);  // breaks: reserved word
void part(int half);  // breaks: reserved word
inline int named() { int device = 0; return 0; }  // breaks: expected unqualified-id
union Either { int i; float f; };  // breaks: union
inline void assemble() { __asm__(""); }  // breaks: assembly
inline int counter() { static int n; return n; }  // breaks: static local variable
struct __attribute__((packed)) Packed { int x; };  // breaks: attribute
inline int ones(uint32_t x) { return __builtin_popcount(x); }  // breaks: compiler builtin
#pragma METAL internals : enable  // breaks: pragma
#pragma METAL fp contract(fast)  // breaks: pragma
#pragma METAL fp math_mode(fast)  // breaks: pragma
inline void newer() { if constexpr (true) {} }  // breaks: C++17 extension
inline void sized(int n) { int array[n]; }  // breaks: ariable length arrays
template <int N> struct Sized { int at[N]; }; Sized<0> none();  inline void empty() { none(); }  // breaks: zero size arrays
inline float beyond(float x) { return metal::erf(x); }  // breaks: no member named 'erf'
inline uint64_t far(uint64_t x) { return metal::simd_shuffle_xor(x, uint16_t(1)); }  // breaks: deleted function
inline uint64_t zeros(uint64_t x) { return metal::clz(x); }  // breaks: deleted function
inline float whole(int n) { return metal::fmax(n, 0.0f); }  // breaks: deleted function
struct Word { uint32_t bits; };
inline float punned(Word word) { return as_type<float>(word); }  // breaks: no matching function
namespace opened { using namespace metal; }  // breaks: using namespace metal

// ---- Address spaces

struct Plain { float x; };
struct Number {
  Number() = default;
  float get() const { return x; }
  float operator()() const { return x; }
  explicit operator float() const { return x; }
  float x;
};
struct Assigning { void operator=(float) {} };
struct Nested { Plain plain; Number numbers[2]; };

void parameter(float* p);  // breaks: pointer or reference with no address space
void reference(const float& x);  // breaks: pointer or reference with no address space
float* result();  // breaks: pointer or reference with no address space
struct Holder { float* p; };  // breaks: pointer or reference with no address space
void table(device float** p);  // breaks: pointer or reference with no address space
template <class T> void dependent(T* p);  // breaks: pointer or reference with no address space
inline void cast(device int* p) { *reinterpret_cast<float*>(p) = 0; }  // breaks: pointer or reference with no address space

inline float copied(device Number* p, constant Number& c) { p[1] = c; const Number own = p[0]; return own.get(); }
inline float in_device(device Number* p) { return p->get(); }  // breaks: member function outside thread memory
inline float in_constant(constant Nested& n) { return n.numbers[1].get(); }  // breaks: member function outside thread memory
inline float called(device Number* p) { return p[0](); }  // breaks: member function outside thread memory
inline float converted(device Number* p) { return float(*p); }  // breaks: member function outside thread memory
inline void assigned(device Assigning* p) { *p = 1; }  // breaks: member function outside thread memory
template <class P> float generic_call(P p) { return p->get(); }  // breaks: member function outside thread memory
inline float instance(device Number* p) { return generic_call(p); }

inline void plain(threadgroup Plain* p) { p[0] = p[1]; }
inline void constructed(threadgroup Number* p) { p[0].x = 1; }  // breaks: class with member functions in threadgroup memory
inline void nested() { const Nested shared_members = {}; }  // breaks: class with member functions in threadgroup memory
struct Started { int x = 1; };
inline void started() { const Started shared_members = {}; }  // breaks: class with member functions in threadgroup memory

inline void same_space(device char* p) { *reinterpret_cast<device int*>(p) = 0; }
inline void to_device(constant int* p) { (device int*)p; }  // breaks: address space
inline void by_number(uint64_t address) { (device int*)address; }  // breaks: cast between address spaces
struct Leaky { void leak() { (device Leaky*)this; } };  // breaks: cast between address spaces
inline void mixed(device int* p) { threadgroup int* q = p; }  // breaks: cannot initialize a variable
inline void write(constant Plain& p) { p.x = 1; }  // breaks: const-qualified
inline void helper() { threadgroup float x; }  // breaks: non-kernel function variable

int global_count;  // breaks: program-scope variable outside constant
constexpr int kSize = 4;  // breaks: program-scope variable outside constant
struct Traits { static constexpr int kSize = 4; };  // breaks: program-scope variable outside constant
template <class T> constexpr int kBytes = sizeof(T);  // breaks: program-scope variable outside constant

template <class T> void unused(device T* p) {}  // breaks: function that no variant in variants.h uses

// ---- Entry points (5.1.3 and 5.2)

kernel int returning() { return 0; }  // breaks: kernel must have void return type
kernel void own_memory(thread int* p) {}  // breaks: pointer arguments to kernel functions
kernel void by_size(size_t n) {}  // breaks: unknown type name 'size_t'
kernel void variadic(int, ...) {}  // breaks: variadic arguments
struct Launcher { kernel void member() {} };  // breaks: kernel functions cannot be class members

// clang-format on
