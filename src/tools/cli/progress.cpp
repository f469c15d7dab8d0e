#include "tools/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <iostream>
#include <stdexcept>

namespace tops::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::array kEndingSignals = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};

std::atomic<int> received_signal{0};

// One that is ignored, as under nohup, stays so.
void handle_ending_signals(void (*handler)(int)) {
  for (const int number : kEndingSignals) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string minutes_and_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  return std::to_string(whole / 60) + ':' + std::to_string(100 + whole % 60).substr(1);
}

}  // namespace

Progress::Progress(double total) : total_(total), has_terminal_(isatty(STDERR_FILENO) != 0) {
  if (has_terminal_) draw(0);
}

Progress::~Progress() {
  if (!has_terminal_) return;
  std::cerr << '\r';
  for (size_t i = 0; i < drawn_width_; ++i) std::cerr << ' ';
  std::cerr << '\r';
}

void Progress::advance(double amount) {
  done_ += amount;
  const double fraction = done_ < total_ ? done_ / total_ : 1;
  if (has_terminal_) {
    if (fraction == 1 || Clock::now() - drawn_ >= 100ms) draw(fraction);
  } else if (const int tenths = static_cast<int>(fraction * 10); tenths > tenths_) {
    tenths_ = tenths;
    std::cerr << tenths * 10 << "%\n";
  }
}

// A line that wrapped could not be drawn over, so it is cut to the terminal's width.
void Progress::draw(double fraction) {
  constexpr int kWidestBar = 50;
  constexpr int kBesideBar = 22;
  drawn_ = Clock::now();
  const int columns = terminal_columns() - 1;
  const int width = std::clamp(columns - kBesideBar, 0, kWidestBar);
  const int filled = static_cast<int>(fraction * width);
  std::string line = '[' + std::string(filled, '#') + std::string(width - filled, '.') + "] " +
                     std::to_string(static_cast<int>(fraction * 100)) + '%';
  const double elapsed = std::chrono::duration<double>(drawn_ - start_).count();
  if (elapsed >= 1 && fraction > 0)
    line += ", " + minutes_and_seconds(elapsed / fraction - elapsed) + " left";
  drawn_width_ = std::min<size_t>(std::max(drawn_width_, line.size()), columns);
  line.resize(drawn_width_, ' ');
  std::cerr << '\r' + line;
}

Interruption::Interruption() {
  handle_ending_signals([](int number) { received_signal = number; });
}

Interruption::~Interruption() {
  handle_ending_signals(SIG_DFL);
  if (received_signal != 0) std::raise(received_signal);
}

void Interruption::check() const {
  if (received_signal != 0) throw std::runtime_error("interrupted");
}

}  // namespace tops::tools
