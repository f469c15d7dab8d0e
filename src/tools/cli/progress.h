// For a long job: showing how far it has come, and stopping it cleanly.
#pragma once

#include <chrono>
#include <string>

namespace tops::tools {

// On standard error: a bar if that is a terminal, which is erased at the end, and else a line for each tenth.
class Progress {
 public:
  explicit Progress(double total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(double amount);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(double fraction);

  double total_;
  double done_ = 0;
  bool has_terminal_;
  int tenths_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
  size_t drawn_width_ = 0;
};

// While this lives, a signal that asks the program to end only makes `check` throw, so that destructors can
// remove what is half done. This one's destructor then ends the program by that signal, as a shell expects.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  void check() const;
};

}  // namespace tops::tools
