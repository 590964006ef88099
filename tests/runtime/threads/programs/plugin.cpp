// A library for dlopen, with thread-local variables of each kind.
namespace {
struct Goodbye {
  int *count = nullptr;
  ~Goodbye() { ++*count; }
};

thread_local int dynamic = 10;
[[gnu::tls_model("initial-exec")]] thread_local int fixed = 20;
thread_local Goodbye goodbye;
} // namespace

extern "C" int use(int *goodbyes) {
  goodbye.count = goodbyes;
  return dynamic++ + fixed++;
}
