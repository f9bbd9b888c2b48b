#include "tuner/claims.h"

#include <gtest/gtest.h>

namespace hone {
namespace {

class ClaimsTest : public testing::Test {
 protected:
  static Claims::Clock::time_point At(int seconds) {
    return Claims::Clock::time_point(std::chrono::seconds(seconds));
  }
  bool Claim(const char& loop, int seconds) { return claims.Claim("key", &loop, At(seconds)); }
  void Release(const char& loop, int seconds) { claims.Release("key", &loop, At(seconds)); }

  Claims claims;
  char first = 0, second = 0, third = 0;
};

TEST_F(ClaimsTest, AHolderMakesWayAfterItsTurn) {
  EXPECT_TRUE(Claim(first, 1));
  EXPECT_FALSE(Claim(second, 2));
  EXPECT_TRUE(Claim(first, 2));
  EXPECT_FALSE(Claim(second, 9));
  EXPECT_FALSE(Claim(first, 9));
  EXPECT_FALSE(Claim(second, 9)) << "the holder's batches are still out";
  Release(first, 9);
  EXPECT_FALSE(Claim(first, 9));
  EXPECT_FALSE(Claim(third, 9));
  EXPECT_TRUE(Claim(second, 9));
}

TEST_F(ClaimsTest, ALoopThatStopsAskingHoldsNobodyUp) {
  EXPECT_TRUE(Claim(first, 1));
  EXPECT_FALSE(Claim(second, 2));
  EXPECT_TRUE(Claim(first, 9));
  Release(second, 9);
  EXPECT_FALSE(Claim(third, 9));
}

}  // namespace
}  // namespace hone
