#include "cases.h"

static const char *names[256];
static void (*bodies[256])(void);
static int count;

void add_case(const char *name, void (*body)(void)) {
  names[count] = name;
  bodies[count++] = body;
}

int main(int argc, char **argv) {
  unsigned char choice = 0;
  if (argc > 1 && !strcmp(argv[1], "--list"))
    for (int i = 0; i < count; i++) puts(names[i]);
  else if (read(0, &choice, 1) == 1)
    bodies[choice % count]();
}
