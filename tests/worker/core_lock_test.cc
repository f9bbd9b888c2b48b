#include "worker/core_lock.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

// Another process has its turn, and is busy.
class CoreLockTest : public testing::Test {
 protected:
  CoreLockTest() : holder(fork()) {
    if (holder == 0) {
      lock.Acquire(absl::InfiniteDuration(), {});
      alarm(120);  // in case the test dies
      raise(SIGSTOP);
      for (;;) getppid();
    }
    waitpid(holder, nullptr, WUNTRACED);
    kill(holder, SIGCONT);
  }
  ~CoreLockTest() override {
    kill(holder, SIGKILL);
    waitpid(holder, nullptr, 0);
  }

  CoreLock lock;
  const pid_t holder;
  const std::string name = absl::StrCat("process ", holder);
};

TEST_F(CoreLockTest, ItWaitsForAHolderThatRunsAndSaysSo) {
  std::vector<std::string> notes;
  lock.Acquire(absl::InfiniteDuration(), [&](const std::string& note) {
    notes.push_back(note);
    kill(holder, SIGKILL);
  });
  EXPECT_THAT(notes, testing::ElementsAre(testing::HasSubstr(name)));
}

TEST_F(CoreLockTest, ItGoesOnPastAStoppedHolder) {
  kill(holder, SIGSTOP);
  EXPECT_THAT(lock.Acquire(absl::InfiniteDuration(), {}), testing::HasSubstr(name));
}

TEST_F(CoreLockTest, ItsPatienceHasAnEnd) {
  EXPECT_THAT(lock.Acquire(absl::Milliseconds(1), {}), testing::HasSubstr(name));
}

}  // namespace
}  // namespace hone
