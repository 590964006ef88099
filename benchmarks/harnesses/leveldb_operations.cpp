// Operations on a LevelDB database in the working folder, checked against a map. Compactions run on
// the library's background thread. Input: a byte an operation, with its key in the high bits.
#include <cassert>
#include <cstdint>
#include <leveldb/db.h>
#include <map>
#include <memory>
#include <string>

namespace {

constexpr size_t LONGEST_INPUT = 32;
constexpr char PATH[] = "database";
enum Operation { PUT, DELETE, GET, COMPACT, OPERATIONS };

void apply(leveldb::DB &database, std::map<std::string, std::string> &model, uint8_t byte,
           const std::string &value) {
  std::string key = std::to_string(byte / OPERATIONS % 8);
  switch (byte % OPERATIONS) {
  case PUT:
    assert(database.Put({}, key, value).ok());
    model[key] = value;
    break;
  case DELETE:
    assert(database.Delete({}, key).ok());
    model.erase(key);
    break;
  case GET: {
    std::string found;
    leveldb::StringValueSink sink(&found);
    leveldb::Status status = database.Get({}, key, &sink);
    assert(model.count(key) ? status.ok() && found == model[key] : status.IsNotFound());
    break;
  }
  case COMPACT:
    database.CompactRange(nullptr, nullptr);
  }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > LONGEST_INPUT) return 0;
  leveldb::Options options;
  options.create_if_missing = true;
  leveldb::DestroyDB(PATH, options);
  leveldb::DB *opened;
  assert(leveldb::DB::Open(options, PATH, &opened).ok());
  std::unique_ptr<leveldb::DB> database(opened);
  std::map<std::string, std::string> model;
  for (size_t i = 0; i < size; i++) apply(*database, model, data[i], std::to_string(i));
  return 0;
}
