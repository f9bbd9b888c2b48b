#include "cli/interrupt.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/temporaries.h"

namespace hone {
namespace {

constexpr int kInterruptedStatus = 130;

std::atomic<bool> interrupted = false;
// A handler cannot remove folders, so it wakes a thread that does.
sem_t quitting;
std::atomic<int> fatal_signal = 0;  // to die of; with none, the status is kInterruptedStatus

void Quit(int /*signal*/) { sem_post(&quitting); }

void DieOf(int signal) {
  fatal_signal = signal;
  Quit(signal);
}

void NoteOrQuit(int signal) {
  if (interrupted.exchange(true)) Quit(signal);
}

void CleanUpWhenQuitting() {
  while (sem_wait(&quitting) != 0) {
  }
  RemoveTemporariesBeforeExit();
  if (const int signal = fatal_signal; signal != 0) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    _exit(128 + signal);  // The first process of a container cannot kill itself.
  }
  _exit(kInterruptedStatus);
}

}  // namespace

void CatchFirstInterrupt() {
  std::signal(SIGINT, NoteOrQuit);
  std::signal(SIGTERM, NoteOrQuit);
}

bool Interrupted() { return interrupted; }

void ExitOnInterrupt() {
  sem_init(&quitting, 0, 0);
  std::thread(CleanUpWhenQuitting).detach();
  std::signal(SIGINT, Quit);
  for (const int signal : {SIGTERM, SIGHUP}) {
    if (std::signal(signal, DieOf) == SIG_IGN) std::signal(signal, SIG_IGN);  // as under nohup
  }
}

}  // namespace hone
