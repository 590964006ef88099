// The model calls its view with its own lock held, but only when the thirtieth row fills a page.
// The view reads the model with the view's lock held.
// preemptions: 1
// runs: 5
#include <functional>
#include <mutex>
#include <thread>

struct Model {
  void add_row() {
    std::unique_lock<std::mutex> guard(mutex);
    if (++rows % 30 != 0) return;
#ifdef FIXED
    guard.unlock();
#endif
    on_page_full();
  }

  int row_count() {
    std::lock_guard<std::mutex> guard(mutex);
    return rows;
  }

  std::function<void()> on_page_full;
  std::mutex mutex;
  int rows = 0;
};

struct View {
  void invalidate() {
    std::lock_guard<std::mutex> guard(mutex);
    shown = 0;
  }

  void draw(Model &model) {
    std::lock_guard<std::mutex> guard(mutex);
    shown = model.row_count();
  }

  std::mutex mutex;
  int shown = 0;
};

int main() {
  Model model;
  View view;
  model.on_page_full = [&view] { view.invalidate(); };
  std::thread importer([&model] {
    for (int row = 0; row < 45; row++) model.add_row();
  });
  std::thread renderer([&] { view.draw(model); });
  importer.join();
  renderer.join();
}
