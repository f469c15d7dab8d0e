// What passes between the emulated driver and a kernel that the host's compiler has built.
#pragma once

struct EmulatedIndex {
  unsigned x;
};

// The driver fills this in.
struct EmulatedThread {
  EmulatedIndex index;
  EmulatedIndex block;
  unsigned launches;
  void* barrier;  // void(), with no type since OpenCL has no pointers to functions
  void* gather;   // const unsigned*(unsigned): waits for the warp, and returns what each of its threads gave
};

// A kernel exports `describe_module`, which fills one in.
struct EmulatedModule {
  void* run;  // void(void** parameters), which it exports as `run_module`
  unsigned long parameter_sizes[2];
  unsigned threads;
  char* shared_begin;
  char* shared_end;
  EmulatedThread* current;
};
