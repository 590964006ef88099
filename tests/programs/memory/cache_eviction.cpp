// The cache hands out a raw pointer. Its entry is evicted only by the twelfth insertion after it.
// preemptions: 1
// runs: 30
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

struct Glyph {
  int code, width;
};

class GlyphCache {
public:
#ifdef FIXED
  using Handle = std::shared_ptr<Glyph>;
#else
  using Handle = Glyph *;
#endif

  Handle load(int code) {
    std::lock_guard<std::mutex> guard(mutex);
    if (glyphs.size() == 12) glyphs.pop_front();
    glyphs.emplace_back(new Glyph{code, 8});
#ifdef FIXED
    return glyphs.back();
#else
    return glyphs.back().get();
#endif
  }

private:
  std::mutex mutex;
  std::deque<std::shared_ptr<Glyph>> glyphs;
};

int main() {
  GlyphCache cache;
  std::atomic<int> line_width{0};
  std::thread layout([&] { line_width += cache.load('!')->width; });
  std::thread preloader([&] {
    for (int code = 'a'; code < 'a' + 14; code++) cache.load(code);
  });
  layout.join();
  preloader.join();
}
