// For can_fail.sh.
#include <catch2/catch_test_macros.hpp>

TEST_CASE("sound") { CHECK(1 + 1 == 2); }

TEST_CASE("skipped") { SKIP("a planted skip"); }

TEST_CASE("failing", "[!mayfail]") { CHECK(1 + 1 == 3); }
