// forked: _ZL4workP5Shape
#include <mutex>
#include <thread>
std::mutex lock;
int total; // scope

struct Shape {
  virtual void grow() { total = 1; }
};
struct Circle : Shape {
  void shrink() { total = 2; }
  virtual void spin() { total = 3; } // scope
};

static void work(Shape *shape) {
  static_cast<Circle *>(shape)->spin();
  {
    std::lock_guard<std::mutex> guard(lock);
    total++;
  }
  total--; // scope
}

int main() {
  Circle circle;
  Shape *shape = &circle;
  shape->grow();
  std::thread thread(work, shape);
  total += 4; // scope
  thread.join();
  circle.shrink();
}
