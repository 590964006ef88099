// Width and height each have a thread-safe getter, but the pair is read in two calls. Only the
// one rotation among forty moves changes them.
// preemptions: 1
// runs: 7
#include <cassert>
#include <mutex>
#include <thread>
#include <utility>

class Window {
public:
  void move_by(int pixels) {
    std::lock_guard<std::mutex> guard(mutex);
    left += pixels;
  }

  void rotate() {
    std::lock_guard<std::mutex> guard(mutex);
    std::swap(extent.first, extent.second);
  }

  std::pair<int, int> size() {
    std::lock_guard<std::mutex> guard(mutex);
    return extent;
  }

  int width() { return size().first; }
  int height() { return size().second; }

private:
  std::mutex mutex;
  int left = 0;
  std::pair<int, int> extent{640, 480};
};

static void paint(Window &window) {
#ifdef FIXED
  std::pair<int, int> size = window.size();
#else
  std::pair<int, int> size{window.width(), window.height()};
#endif
  assert(size.first * size.second == 640 * 480);
}

int main() {
  Window window;
  std::thread animator([&window] {
    for (int frame = 0; frame < 40; frame++) {
      window.move_by(2);
      if (frame == 25) window.rotate();
    }
  });
  std::thread painter(paint, std::ref(window));
  animator.join();
  painter.join();
}
