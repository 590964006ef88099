// A `VERSION 2` request on standard input checks the rota under a read lock and changes it under a
// write lock. Three doctors who each see another on call can all sign off.
// preemptions: 1
// runs: 696
// input: b"VERSION 2 signoff"
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { DOCTORS = 3 };
static pthread_rwlock_t rota = PTHREAD_RWLOCK_INITIALIZER;
static int on_call = DOCTORS, optimistic;

static void *sign_off(void *unused) {
  pthread_rwlock_rdlock(&rota);
  int covered = on_call > 1;
  pthread_rwlock_unlock(&rota);
  pthread_rwlock_wrlock(&rota);
#ifdef FIXED
  covered = covered && on_call > 1;
#endif
  if (optimistic ? covered : on_call > 1) on_call--;
  pthread_rwlock_unlock(&rota);
  return unused;
}

int main(void) {
  char request[32] = "";
  if (!fgets(request, sizeof request, stdin) || strncmp(request, "VERSION ", 8) != 0) return 1;
  optimistic = request[8] == '2';
  if (!strstr(request, "signoff")) return 1;
  pthread_t doctors[DOCTORS];
  for (int i = 0; i < DOCTORS; i++) pthread_create(&doctors[i], NULL, sign_off, NULL);
  for (int i = 0; i < DOCTORS; i++) pthread_join(doctors[i], NULL);
  assert(on_call > 0);
}
