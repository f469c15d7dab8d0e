// What passes between the stand-in driver and a kernel that the host's compiler has built.
#pragma once

struct EmulatedIndex {
  unsigned x;
};

// The driver fills this in.
struct EmulatedThread {
  EmulatedIndex thread;
  EmulatedIndex block;
  unsigned launches;
  void (*barrier)();
  // Waits for the warp, and returns what each of its threads gave.
  const unsigned* (*gather)(unsigned value);
};

// A kernel exports one, as `emulated_module`.
struct EmulatedModule {
  void (*run)(void** parameters);
  unsigned long parameter_sizes[2];
  unsigned threads;
  char* shared_begin;
  char* shared_end;
  EmulatedThread* current;
};
