#include <gmock/gmock.h>

#include "tests/native/victim.h"

int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == vrnic::test::kVictimFlag) return vrnic::test::Victim::Main(argv[2]);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
