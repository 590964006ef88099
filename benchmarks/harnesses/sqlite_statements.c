// Two threads run the input as SQL on one connection to a database in memory.
#include <pthread.h>
#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static sqlite3 *database;

static void *execute(void *statements) {
  sqlite3_exec(database, statements, NULL, NULL, NULL);
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *statements = strndup((const char *)data, size);
  sqlite3_open(":memory:", &database);
  pthread_t thread;
  pthread_create(&thread, NULL, execute, statements);
  execute(statements);
  pthread_join(thread, NULL);
  sqlite3_close(database);
  free(statements);
  return 0;
}
