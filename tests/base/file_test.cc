#include "base/file.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <thread>

#include "base/descriptor.h"
#include "base/temporaries.h"

namespace hone {
namespace {

class FileTest : public testing::Test {
 protected:
  const ScratchFolder folder = ScratchFolder::Create().value();
  const std::filesystem::path path = folder.path() / "file";
};

TEST_F(FileTest, WhatWasReadOutlivesTheContentsOfTheFile) {
  const std::string first(1 << 16, 'a');
  std::ofstream(path) << first;
  const Bytes bytes = ReadFile(path).value();
  std::ofstream(path) << "b";
  EXPECT_EQ(bytes.view(), first);
}

TEST_F(FileTest, AReadThatAWriteOverlapsIsAborted) {
  std::ofstream(path) << std::string(16 << 20, 'a');
  const Descriptor file(open(path.c_str(), O_WRONLY));
  const std::jthread writer([&](const std::stop_token& done) {
    while (!done.stop_requested()) WriteAt(file.get(), 0, "b");
  });
  absl::Status status;
  for (int attempt = 0; attempt < 1000 && status.ok(); ++attempt) status = ReadFile(path).status();
  EXPECT_TRUE(absl::IsAborted(status)) << status;
}

TEST_F(FileTest, TwoPathsAreOneFileThroughALinkBeforeItExists) {
  std::filesystem::create_directory_symlink(".", folder.path() / "link");
  EXPECT_TRUE(IsSameFile(path, folder.path() / "link/file"));
  EXPECT_FALSE(IsSameFile(path, folder.path() / "link/other"));
  EXPECT_FALSE(IsSameFile("", ""));
}

}  // namespace
}  // namespace hone
