// Two threads make transactions on one LMDB database in the working folder. Each value starts with
// its key. Input: a byte a transaction, with its key in the high bits; the threads take turns.
#include <assert.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 2, LONGEST_INPUT = 32, MAP_SIZE = 1 << 20, BYTES_A_KEY = 40 };
enum { PUT, DELETE, GET, SCAN, OPERATIONS };

struct client {
  MDB_env *environment;
  MDB_dbi table;
  const uint8_t *data;
  size_t first, size;
};

static void transact(MDB_env *environment, MDB_dbi table, uint8_t byte) {
  uint8_t operation = byte % OPERATIONS, name = byte / OPERATIONS;
  MDB_val key = {1, &name}, value = {1 + name * BYTES_A_KEY, NULL};
  MDB_txn *transaction;
  MDB_cursor *cursor;
  if (mdb_txn_begin(environment, NULL, operation >= GET ? MDB_RDONLY : 0, &transaction)) return;
  switch (operation) {
  case PUT:
    if (mdb_put(transaction, table, &key, &value, MDB_RESERVE) == 0)
      memset(value.mv_data, name, value.mv_size);
    break;
  case DELETE:
    mdb_del(transaction, table, &key, NULL);
    break;
  case GET:
    if (mdb_get(transaction, table, &key, &value) == 0) assert(*(uint8_t *)value.mv_data == name);
    break;
  case SCAN:
    if (mdb_cursor_open(transaction, table, &cursor)) break;
    while (mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0)
      assert(*(uint8_t *)value.mv_data == *(uint8_t *)key.mv_data);
    mdb_cursor_close(cursor);
  }
  mdb_txn_commit(transaction);
}

static void *work(void *argument) {
  struct client *client = argument;
  for (size_t i = client->first; i < client->size; i += THREADS)
    transact(client->environment, client->table, client->data[i]);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > LONGEST_INPUT) return 0;
  unlink("database");
  unlink("database-lock");
  MDB_env *environment;
  mdb_env_create(&environment);
  mdb_env_set_mapsize(environment, MAP_SIZE);
  int status = mdb_env_open(environment, "database", MDB_NOSUBDIR | MDB_NOSYNC, 0600);
  assert(status == 0);
  MDB_txn *opening;
  MDB_dbi table;
  mdb_txn_begin(environment, NULL, 0, &opening);
  mdb_dbi_open(opening, NULL, 0, &table);
  mdb_txn_commit(opening);

  pthread_t threads[THREADS];
  struct client clients[THREADS];
  for (size_t i = 0; i < THREADS; i++) {
    clients[i] = (struct client){environment, table, data, i, size};
    pthread_create(&threads[i], NULL, work, &clients[i]);
  }
  for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  mdb_env_close(environment);
  return 0;
}
