// forked: .*work.*
#include <future>
int total; // scope

static int work() {
  total++; // scope
  return 0;
}

int main() {
  total = 1;
  auto result = std::async(std::launch::async, work);
  total--; // scope
  return result.get(); // either
} // either
