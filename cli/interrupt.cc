#include "cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace hone {
namespace {

std::atomic<bool> interrupted = false;

void Quit(int /*signal*/) { _exit(130); }

void NoteOrQuit(int signal) {
  if (interrupted.exchange(true)) Quit(signal);
}

}  // namespace

void CatchFirstInterrupt() {
  std::signal(SIGINT, NoteOrQuit);
  std::signal(SIGTERM, NoteOrQuit);
}

bool Interrupted() { return interrupted; }

void ExitOnInterrupt() { std::signal(SIGINT, Quit); }

}  // namespace hone
